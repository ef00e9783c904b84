# PaddlePaddle's auto-parallel `parallelize`. Numbers that it does not give are Megatron Core's.
preset: megatron-core
name: paddle
behaviour: paddle
supports:
  context_parallel: false
  expert_parallel: false
  zero: [0, 1, 2, 3]
  pipeline_zero: [0, 1]
  optimizer_offload: [2]
  parameter_offload: true
  recompute: [none, layers, full]
  schedules: [gpipe, 1f1b, interleaved]
  any_split: false
  equal_stages: true
  end_slots: false
vocabulary_multiple: 1
persistent_elements: 1e5  # group sharding's segment_size, which then leaves only vectors whole
fused_accumulation: false
overlap_gather: false
overlap_tensor: false
async_input_gradient: false
regather: false
tensor_pipelining: 0
portable_attention_slowdown: 1.7
dispatch_by_node: false
allocator: exact  # it has its own, not PyTorch's
fragmentation: 0.04

# Fitted by `./dev accuracy training`
elementwise_traffic: 6.882
kernel_slowdown: 0.9839
sharding_traffic: 5.32
