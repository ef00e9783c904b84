# The language model of Meta's Llama 4 Scout. Sizes as in its published config.json.
model_type: llama4_text
num_hidden_layers: 48
hidden_size: 5120
intermediate_size: 8192
num_attention_heads: 40
num_key_value_heads: 8
vocab_size: 202048
head_dim: 128
intermediate_size_mlp: 16384
attention_chunk_size: 8192
num_local_experts: 16
num_experts_per_tok: 1
