# Alibaba's Qwen3 32B. Sizes as in its published config.json.
model_type: qwen3
num_hidden_layers: 64
hidden_size: 5120
intermediate_size: 25600
num_attention_heads: 64
num_key_value_heads: 8
head_dim: 128
vocab_size: 151936
max_position_embeddings: 40960
rms_norm_eps: 1.0e-06
rope_theta: 1000000
