# Z.ai's GLM-5. Sizes as in its published config.json.
model_type: glm_moe_dsa
num_hidden_layers: 78
hidden_size: 6144
intermediate_size: 12288
num_attention_heads: 64
num_key_value_heads: 64
vocab_size: 154880
max_position_embeddings: 202752
rope_theta: 1000000
n_routed_experts: 256
n_shared_experts: 1
num_experts_per_tok: 8
moe_intermediate_size: 2048
index_topk: 2048
num_nextn_predict_layers: 1
