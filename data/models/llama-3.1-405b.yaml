# Meta's Llama 3.1 405B. Sizes as in its published config.json.
model_type: llama
num_hidden_layers: 126
hidden_size: 16384
intermediate_size: 53248
num_attention_heads: 128
num_key_value_heads: 8
vocab_size: 128256
max_position_embeddings: 131072
rms_norm_eps: 1.0e-05
rope_theta: 500000
rope_scaling:
  factor: 8
  low_freq_factor: 1
  high_freq_factor: 4
  original_max_position_embeddings: 8192
  rope_type: llama3
