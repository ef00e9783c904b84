# Meta's Llama 3 8B. Sizes as in its published config.json.
model_type: llama
num_hidden_layers: 32
hidden_size: 4096
intermediate_size: 14336
num_attention_heads: 32
num_key_value_heads: 8
vocab_size: 128256
max_position_embeddings: 8192
rms_norm_eps: 1.0e-05
rope_theta: 500000
