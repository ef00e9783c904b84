# An eager transformers model under DeepSpeed's ZeRO, or alone at stage 0.
name: deepspeed
behaviour: deepspeed
supports:
  cp_comm: [all_to_all]
  expert_parallel: false
  zero: [0, 1, 2, 3]
  pipeline_zero: []
  sequence_parallel: [false]
  optimizer_offload: [1, 2, 3]
  recompute: [none, full]
vocabulary_multiple: 1
fp32_gradients: false
gradient_norm: true
bucket_bytes: 1GB  # reduce_bucket_size, of 5e8 elements
reuse_distance: 1e9
live_parameters: 1e9
prefetch_parameters: 5e7
persistent_elements: 1e5
overlap_gather: false
regather: false
launch_order: false
fused_activation: false
float32_loss: true
fused_norm: false
keeps_expert_outputs: true
allocator: caching

# Estimates
context_bytes: 1GiB
communicator_bytes: 300MiB
portable_attention_slowdown: 1.722
router_issue: 1.5ms
alltoall_issue: 4.5ms
deepep_issue: 4.5ms
hybridep_issue: 3ms
expert_issue: 9us
count_wait: 0.4ms

# Fitted by `./dev accuracy training`
elementwise_traffic: 8.806
op_issue: 42.97us
straggling: 0.006153
kernel_slowdown: 0.9965
sharding_traffic: 4.136
