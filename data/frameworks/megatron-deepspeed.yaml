# Megatron's layers under DeepSpeed's pipeline engine and fp16 optimiser.
preset: megatron-lm
name: megatron-deepspeed
split: even
fp32_gradients: false
fused_accumulation: false
overlap_tensor: false
bucket_bytes: 1GB
