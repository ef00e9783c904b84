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
microbatch_overhead: 0.03242ms
elementwise_traffic: 2.215
straggling: 0.0009591
tensor_pipelining: 0.1721
op_issue: 69.68us
collective_issue: 294.6us
router_issue: 3.105ms
alltoall_issue: 4.36ms
deepep_issue: 3.179ms
hybridep_issue: 1.513ms
overlap_issue: 2.083ms
expert_issue: 6.72us
count_wait: 0.5801ms
moe_aging: 0.1496
dispatch_efficiency: 1.004
dispatch_nic_efficiency: 0.9789
tensor_multiprocessors: 6.678
ring_multiprocessors: 6.621
dispatch_multiprocessors: 6.707
quantize_traffic: 0.5161
optimizer_traffic: 2.333
sharding_traffic: 2.617
