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
tensor_pipelining: 0.5
context_bytes: 1GiB
communicator_bytes: 300MiB
block_issue: 2ms
portable_attention_slowdown: 1.722
fp8_slowdown: 1.273
straggling: 0.0112
elementwise_traffic: 1.457
