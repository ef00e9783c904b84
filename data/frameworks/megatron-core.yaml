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
launch_order: false  # its published steps show none of the stalls that bucket after bucket would cause in issue order

# Estimates
logit_bytes: 2
logit_traffic: 8
context_bytes: 1GiB
communicator_bytes: 300MiB

# Fitted by `./dev accuracy training`
microbatch_overhead: 0.05986ms
elementwise_traffic: 1.678
straggling: 0.001703
tensor_pipelining: 0.15
op_issue: 65.59us
collective_issue: 321.6us
router_issue: 3.668ms
alltoall_issue: 3.26ms
deepep_issue: 2.407ms
hybridep_issue: 1.446ms
overlap_issue: 2.559ms
expert_issue: 5.788us
count_wait: 0.402ms
sort_issue: 7.689us
sort_aging: 1.502
traffic_aging: 0.9331
dispatch_efficiency: 1.009
dispatch_nic_efficiency: 1.015
tensor_multiprocessors: 24.89
ring_multiprocessors: 7.361
dispatch_multiprocessors: 6.797
quantize_traffic: 0.6134
optimizer_traffic: 1.858
sharding_traffic: 2.236
fragmentation: 0.03
