# The language model of Alibaba's Qwen3.5 35B-A3B. Sizes as in its published config.json.
model_type: qwen3_5_moe_text
num_hidden_layers: 40
hidden_size: 2048
num_attention_heads: 16
num_key_value_heads: 2
vocab_size: 248320
max_position_embeddings: 262144
rope_theta: 10000000
num_experts: 256
num_experts_per_tok: 8
moe_intermediate_size: 512
shared_expert_intermediate_size: 512
mtp_num_hidden_layers: 1
