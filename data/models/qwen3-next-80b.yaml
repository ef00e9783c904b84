# Alibaba's Qwen3-Next 80B-A3B. Sizes as in its published config.json.
model_type: qwen3_next
num_hidden_layers: 48
hidden_size: 2048
intermediate_size: 5120
num_attention_heads: 16
num_key_value_heads: 2
vocab_size: 151936
max_position_embeddings: 262144
rope_theta: 10000000
num_experts: 512
num_experts_per_tok: 10
moe_intermediate_size: 512
shared_expert_intermediate_size: 512
