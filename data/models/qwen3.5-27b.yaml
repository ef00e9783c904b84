# The language model of Alibaba's Qwen3.5 27B. Sizes as in its published config.json.
model_type: qwen3_5_text
num_hidden_layers: 64
hidden_size: 5120
intermediate_size: 17408
num_attention_heads: 24
num_key_value_heads: 4
vocab_size: 248320
max_position_embeddings: 262144
rope_theta: 10000000
linear_num_value_heads: 48
mtp_num_hidden_layers: 1
