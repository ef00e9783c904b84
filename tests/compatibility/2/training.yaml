# `saved` holds this job after its two steps, and losses.json what an unbroken run of four gave.
model: {model_type: llama, num_hidden_layers: 1, hidden_size: 8, intermediate_size: 12, num_attention_heads: 2, vocab_size: 16}
precision: fp32
batch: {global: 2, seq: 8}
parallel: {dp: 2, zero: 1}
optimizer: {lr: 0.01}
data: {steps: 2}
