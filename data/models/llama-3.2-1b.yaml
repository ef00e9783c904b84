# Meta's Llama 3.2 1B. Sizes as in its published config.json.
model_type: llama
num_hidden_layers: 16
hidden_size: 2048
intermediate_size: 8192
num_attention_heads: 32
num_key_value_heads: 8
vocab_size: 128256
tie_word_embeddings: true
max_position_embeddings: 131072
rms_norm_eps: 1.0e-05
rope_theta: 500000
rope_scaling:
  factor: 32
  high_freq_factor: 4
  low_freq_factor: 1
  original_max_position_embeddings: 8192
  rope_type: llama3
