# Microsoft's Phi-4. Sizes as in its published config.json.
model_type: phi3
num_hidden_layers: 40
hidden_size: 5120
intermediate_size: 17920
num_attention_heads: 40
num_key_value_heads: 10
vocab_size: 100352
max_position_embeddings: 16384
rope_theta: 250000
