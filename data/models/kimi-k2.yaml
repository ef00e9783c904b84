# Moonshot's Kimi K2. Sizes as in its published config.json.
model_type: deepseek_v3
num_hidden_layers: 61
hidden_size: 7168
intermediate_size: 18432
num_attention_heads: 64
num_key_value_heads: 64
vocab_size: 163840
max_position_embeddings: 131072
rope_theta: 50000
n_routed_experts: 384
n_shared_experts: 1
num_experts_per_tok: 8
moe_intermediate_size: 2048
first_k_dense_replace: 1
n_group: 1
topk_group: 1
routed_scaling_factor: 2.827
