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
block_issue: 3ms
portable_attention_slowdown: 1.722
elementwise_traffic: 3
straggling: 0.0112
