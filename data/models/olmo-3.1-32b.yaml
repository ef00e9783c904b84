# Ai2's Olmo 3.1 32B. Sizes as in its published config.json.
model_type: olmo3
num_hidden_layers: 64
hidden_size: 5120
intermediate_size: 27648
num_attention_heads: 40
num_key_value_heads: 8
vocab_size: 100278
max_position_embeddings: 65536
sliding_window: 4096
