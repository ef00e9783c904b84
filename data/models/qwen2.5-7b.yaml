# Alibaba's Qwen2.5 7B. Sizes as in its published config.json.
model_type: qwen2
num_hidden_layers: 28
hidden_size: 3584
intermediate_size: 18944
num_attention_heads: 28
num_key_value_heads: 4
vocab_size: 152064
max_position_embeddings: 32768
rms_norm_eps: 1.0e-06
rope_theta: 1000000
