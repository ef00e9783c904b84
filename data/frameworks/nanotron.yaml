# huggingface/nanotron, as in the Ultra-Scale Playbook's benchmarks.
name: nanotron
supports:
  context_parallel: false
  expert_parallel: false
  zero: [0, 1]
  optimizer_offload: []
  recompute: [none, full]
  schedules: [gpipe, 1f1b]
  any_split: false
validated: true
split: threshold
vocabulary_multiple: 1
fused_accumulation: false
holds_gradients: true
gradient_norm: true
overlap_gather: false
zero1_all_reduce: true
overlap_tensor: true
overlap_pipeline: false
recompute_whole: true
elementwise_traffic: 2.38
logit_bytes: 10.3
logit_traffic: 44.4
optimizer_traffic: 2.91
fragmentation: 0.0229
context_bytes: 1.5GiB
communicator_bytes: 300MiB
staging_copy: true
block_issue: 2.5ms
tensor_issue: 1.95ms
pipelined_tensor_issue: 2.05ms
tensor_network_delay: 3.23ms
microbatch_overhead: 0.149ms
portable_attention_slowdown: 1.75
straggling: 0.0101
extra_activation_bytes: 13.8
gathered_activation_bytes: 0.671
