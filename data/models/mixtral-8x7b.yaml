# Mistral AI's Mixtral 8x7B. Sizes as in its published config.json.
model_type: mixtral
num_hidden_layers: 32
hidden_size: 4096
intermediate_size: 14336
num_attention_heads: 32
num_key_value_heads: 8
vocab_size: 32000
max_position_embeddings: 32768
rms_norm_eps: 1.0e-05
rope_theta: 1000000
num_local_experts: 8
num_experts_per_tok: 2
