# MiniMax-M2.5. Sizes as in its published config.json.
model_type: minimax_m2
num_hidden_layers: 62
hidden_size: 3072
intermediate_size: 1536
num_attention_heads: 48
num_key_value_heads: 8
vocab_size: 200064
max_position_embeddings: 196608
head_dim: 128
num_local_experts: 256
num_experts_per_tok: 8
