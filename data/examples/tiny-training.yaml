# Real training on eight ranks of this machine, with weights and tokens from a seed. Give it to `run --check`.
kind: train
model:
  model_type: llama
  num_hidden_layers: 4
  hidden_size: 64
  intermediate_size: 176
  num_attention_heads: 4
  num_key_value_heads: 2
  vocab_size: 256
  tie_word_embeddings: true
framework: meshwright
precision: fp32
batch: {global: 8, micro: 1, seq: 32}
parallel: {dp: 2, tp: 2, pp: 2, zero: 1, sequence_parallel: true}
optimizer: {lr: 1e-3, clip: 1}
data: {steps: 3}
