# Megatron's layers under DeepSpeed's pipeline engine and fp16 optimiser.
preset: megatron-lm
name: megatron-deepspeed
supports:
  expert_parallel: true
  zero: [0, 1, 2, 3]
  pipeline_zero: [0, 1]
  sequence_parallel: [false]
  optimizer_offload: [1, 2, 3]
  recompute: [none, full]
  schedules: [1f1b]
  equal_stages: false
fp32_gradients: false
fused_accumulation: false
overlap_tensor: false
bucket_bytes: 1GB
zero1_all_reduce: true

# Fitted by `./dev accuracy training`
tensor_network_delay: 5.025ms
score_traffic: 1
kernel_slowdown: 1.058
data_network_slowdown: 4
collective_issue: 742.1us
