# Alibaba's Qwen3 30B-A3B. Sizes as in its published config.json.
model_type: qwen3_moe
num_hidden_layers: 48
hidden_size: 2048
intermediate_size: 6144
num_attention_heads: 32
num_key_value_heads: 4
head_dim: 128
vocab_size: 151936
max_position_embeddings: 40960
rms_norm_eps: 1.0e-06
rope_theta: 1000000
num_experts: 128
num_experts_per_tok: 8
moe_intermediate_size: 768
norm_topk_prob: true
