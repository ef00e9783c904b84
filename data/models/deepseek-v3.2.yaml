# DeepSeek-V3.2. Sizes as in its published config.json.
model_type: deepseek_v32
num_hidden_layers: 61
hidden_size: 7168
intermediate_size: 18432
num_attention_heads: 128
num_key_value_heads: 128
vocab_size: 129280
max_position_embeddings: 163840
n_routed_experts: 256
n_shared_experts: 1
num_experts_per_tok: 8
moe_intermediate_size: 2048
index_topk: 2048
num_nextn_predict_layers: 1
