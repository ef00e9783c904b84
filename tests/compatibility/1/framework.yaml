name: ours
supports:
  zero: [0, 1]
  experts_need_sequence_parallel: true
  optimizer_offload: [1]
  parameter_offload: false
  schedules: [1f1b, interleaved]
  whole_rounds: true
split: even
vocabulary_multiple: 128
gradient_norm: true
overlap_tensor: true
scatter_pipeline: false
recompute_whole: true
selective_activation: false
overlap_pipeline: false
dispatch_by_node: true
logit_bytes: 2
logit_traffic: 8
fragmentation: 0.01
context_bytes: 1GiB
communicator_bytes: 300MiB
block_issue: 2ms
tensor_pipelining: 0.2633
microbatch_overhead: 1s
elementwise_traffic: 1.407
fp8_slowdown: 1.037
straggling: 0.0027
