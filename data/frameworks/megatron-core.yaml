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
allocator: caching
launch_order: false  # its published steps show none of the stalls that bucket after bucket would cause in issue order

# Estimates
logit_bytes: 2
logit_traffic: 8
context_bytes: 1GiB
communicator_bytes: 300MiB

# Fitted by `./dev accuracy training`
microbatch_overhead: 0.06091ms
elementwise_traffic: 1.68
straggling: 0.001762
tensor_pipelining: 0.1552
op_issue: 65.63us
collective_issue: 323us
router_issue: 3.654ms
alltoall_issue: 3.248ms
deepep_issue: 2.375ms
hybridep_issue: 1.457ms
overlap_issue: 2.551ms
expert_issue: 5.783us
count_wait: 0.3983ms
sort_issue: 7.755us
sort_aging: 1.505
traffic_aging: 0.9197
dispatch_efficiency: 1.007
dispatch_nic_efficiency: 1.013
tensor_multiprocessors: 24.38
ring_multiprocessors: 7.461
dispatch_multiprocessors: 6.931
quantize_traffic: 0.611
optimizer_traffic: 1.887
sharding_traffic: 2.202
fragmentation: 0.031
