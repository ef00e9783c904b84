# Mistral AI's Mistral 7B v0.3. Sizes as in its published config.json.
model_type: mistral
num_hidden_layers: 32
hidden_size: 4096
intermediate_size: 14336
num_attention_heads: 32
num_key_value_heads: 8
vocab_size: 32768
max_position_embeddings: 32768
sliding_window: null
rms_norm_eps: 1.0e-05
rope_theta: 1000000
