# Meta's Llama 3 70B. Sizes as in its published config.json.
model_type: llama
num_hidden_layers: 80
hidden_size: 8192
intermediate_size: 28672
num_attention_heads: 64
num_key_value_heads: 8
vocab_size: 128256
max_position_embeddings: 8192
rms_norm_eps: 1.0e-05
rope_theta: 500000
