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
staging_copy: true

# Estimates
context_bytes: 1.5GiB
communicator_bytes: 300MiB
block_issue: 2.5ms

# Fitted by `./dev accuracy training`
elementwise_traffic: 3.482
logit_bytes: 5.093
logit_traffic: 47.63
optimizer_traffic: 2.62
fragmentation: 0.06639
pipelined_tensor_issue: 2.157ms
tensor_network_latency: 0.4503ms
portable_attention_slowdown: 1.731
straggling: 0.01473
extra_activation_bytes: 10.66
cached_collective_bytes: 101.7
collective_issue: 193.5us
