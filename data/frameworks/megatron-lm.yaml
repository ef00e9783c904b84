# Megatron-LM of 2021 to 2023, with its own layers: gradients are reduced after the last backward pass.
name: megatron-lm
supports:
  context_parallel: false
  expert_parallel: false
  zero: [0, 1]
  optimizer_offload: []
  schedules: [1f1b, interleaved]
  whole_rounds: true
  any_split: false
  equal_stages: true
split: even
vocabulary_multiple: 128
gradient_norm: true
overlap_reduce: false
overlap_gather: false
bucket_bytes: 1TiB
overlap_tensor: true
overlap_pipeline: false
scatter_pipeline: true
recompute_whole: true
selective_activation: false
dropout: true

# Estimates
logit_bytes: 4
fragmentation: 0.04
context_bytes: 1.5GiB
communicator_bytes: 300MiB
block_issue: 2ms

# Fitted by `./dev accuracy training`
logit_traffic: 55.27
optimizer_traffic: 1.06
microbatch_overhead: 0.3742ms
elementwise_traffic: 1
score_traffic: 1.754
straggling: 0.003692
kernel_slowdown: 1.022
