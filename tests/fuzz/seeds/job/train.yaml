model: {model_type: llama, vocab_size: 32, hidden_size: 16, intermediate_size: 24, num_hidden_layers: 2, num_attention_heads: 4, num_key_value_heads: 2}
batch: {global: 4, micro: 1, seq: 8}
parallel: {dp: 2, tp: 2, pp: 2, zero: 1, sequence_parallel: true}
pipeline: {schedule: 1f1b}
recompute: full
