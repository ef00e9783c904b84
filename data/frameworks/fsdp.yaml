# PyTorch's fully sharded data parallelism, as torchtitan and LLM Foundry run it.
name: fsdp
supports:
  zero: [2, 3]
  pipeline_zero: [1]  # its pipelines keep weights and gradients whole, and reduce once a step
  sequence_parallel: [true]
  optimizer_offload: []
  recompute: [none, per_op, full]
  schedules: [gpipe, 1f1b, interleaved, zb-v, dualpipev]
  whole_rounds: true
split: slots
vocabulary_multiple: 1
fp32_gradients: false
gradient_norm: true
regather: false
launch_order: false  # PyTorch leaves NCCL_LAUNCH_ORDER_IMPLICIT off, and CUDA its eight hardware queues

# Estimates
fragmentation: 0.03
context_bytes: 1GiB
communicator_bytes: 300MiB
block_issue: 2ms
optimizer_traffic: 1.5

# Fitted by `./dev accuracy training`
logit_traffic: 13.57
portable_attention_slowdown: 1.712
biased_attention_slowdown: 1.726
straggling: 0.01446
elementwise_traffic: 1.565
sharding_traffic: 21.79
kernel_slowdown: 1.04
quantize_traffic: 1.878
