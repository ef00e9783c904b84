# OpenAI's gpt-oss-120b. Sizes as in its published config.json.
model_type: gpt_oss
num_hidden_layers: 36
hidden_size: 2880
intermediate_size: 2880
num_attention_heads: 64
num_key_value_heads: 8
vocab_size: 201088
max_position_embeddings: 131072
head_dim: 64
sliding_window: 128
num_local_experts: 128
num_experts_per_tok: 4
