# Google's Gemma 2 9B. Sizes as in its published config.json.
model_type: gemma2
num_hidden_layers: 42
hidden_size: 3584
intermediate_size: 14336
num_attention_heads: 16
num_key_value_heads: 8
vocab_size: 256000
max_position_embeddings: 8192
head_dim: 256
sliding_window: 4096
