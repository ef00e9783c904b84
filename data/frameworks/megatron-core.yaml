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
microbatch_overhead: 0.05831ms
elementwise_traffic: 1.804
straggling: 0.001641
tensor_pipelining: 0.3059
op_issue: 66.27us
collective_issue: 320.1us
router_issue: 3.59ms
alltoall_issue: 3.136ms
deepep_issue: 2.372ms
hybridep_issue: 1.462ms
overlap_issue: 2.51ms
expert_issue: 5.993us
count_wait: 0.3722ms
sort_issue: 8.054us
sort_aging: 1.425
traffic_aging: 0.9324
dispatch_efficiency: 0.994
dispatch_nic_efficiency: 1.02
tensor_multiprocessors: 32.68
ring_multiprocessors: 7.778
dispatch_multiprocessors: 6.735
quantize_traffic: 0.5827
optimizer_traffic: 1.977
sharding_traffic: 2.166
fragmentation: 0.03663
