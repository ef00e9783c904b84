# torchtitan 0.3 on PyTorch's fully_shard (FSDP2), without torch.compile unless the job asks for it.
name: torchtitan
behaviour: torchtitan
supports:
  zero: [2, 3]
  pipeline_zero: [1]  # its pipelines keep weights and gradients whole, and reduce once a step
  optimizer_offload: []
  recompute: [none, per_op, full]
  cp_comm: [all_gather]
  schedules: [gpipe, 1f1b, interleaved, zb-v, dualpipev]
  whole_rounds: true
split: slots
vocabulary_multiple: 1
fp32_gradients: false
gradient_norm: true
regather: false
launch_order: false
recompute_whole: true
fused_activation: false
float32_loss: true
keeps_expert_outputs: true
allocator: caching

# Estimates
context_bytes: 1GiB
communicator_bytes: 300MiB
op_issue: 50us
collective_issue: 200us
router_issue: 1.5ms
alltoall_issue: 4.5ms
deepep_issue: 4.5ms
hybridep_issue: 3ms
expert_issue: 9us
count_wait: 0.4ms
dispatch_efficiency: 0.75
dispatch_nic_efficiency: 0.9
tensor_multiprocessors: 8

# Fitted by `./dev accuracy training`
elementwise_traffic: 3.719
compiled_traffic: 1.665
quantize_traffic: 1.318
sharding_traffic: 1.697
straggling: 0.03833
kernel_slowdown: 0.9535
portable_attention_slowdown: 2.117
tensor_pipelining: 0.4891
