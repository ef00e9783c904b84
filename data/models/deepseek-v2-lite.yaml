# DeepSeek-V2-Lite. Sizes as in its published config.json.
model_type: deepseek_v2
num_hidden_layers: 27
hidden_size: 2048
intermediate_size: 10944
num_attention_heads: 16
num_key_value_heads: 16
vocab_size: 102400
max_position_embeddings: 163840
q_lora_rank: null
n_routed_experts: 64
n_shared_experts: 2
num_experts_per_tok: 6
moe_intermediate_size: 1408
first_k_dense_replace: 1
