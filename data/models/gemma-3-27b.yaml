# The language model of Google's Gemma 3 27B. Sizes as in its published config.json.
model_type: gemma3_text
num_hidden_layers: 62
hidden_size: 5376
intermediate_size: 21504
num_attention_heads: 32
num_key_value_heads: 16
vocab_size: 262208
max_position_embeddings: 131072
head_dim: 128
sliding_window: 1024
