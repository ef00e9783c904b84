# Megatron Core with Transformer Engine and the distributed optimiser, as NeMo's recipes run it.
name: megatron-core
behaviour: megatron
supports:
  zero: [0, 1]  # stages 2 and 3 are Megatron-FSDP, another runtime with other costs
  experts_need_sequence_parallel: true
  optimizer_offload: [1]
  parameter_offload: false
  recompute: [none, selective, layers, full]
  schedules: [1f1b, interleaved]
  whole_rounds: true
split: even
vocabulary_multiple: 128
gradient_norm: true
overlap_tensor: true
async_input_gradient: true
caches_quantized_weights: true
scatter_pipeline: false
recompute_whole: true
selective_activation: false
overlap_pipeline: false
dispatch_by_node: true

# Estimates
logit_bytes: 2
logit_traffic: 8
fragmentation: 0.01
context_bytes: 1GiB
communicator_bytes: 300MiB

# Fitted by `./dev accuracy training`
microbatch_overhead: 0.1074ms
elementwise_traffic: 1.407
straggling: 0.0027
tensor_pipelining: 0.6
op_issue: 50us
collective_issue: 150us
router_issue: 1.5ms
alltoall_issue: 4.5ms
deepep_issue: 4.5ms
hybridep_issue: 3ms
overlap_issue: 1.5ms
expert_issue: 9us
count_wait: 0.4ms
moe_aging: 0.4
dispatch_efficiency: 0.75
dispatch_nic_efficiency: 0.9
tensor_multiprocessors: 8
ring_multiprocessors: 12
dispatch_multiprocessors: 16
quantize_traffic: 1
optimizer_traffic: 1.3
sharding_traffic: 3
