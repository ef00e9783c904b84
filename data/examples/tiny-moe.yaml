# Real training of a small DeepSeek-V3 on eight ranks of this machine, from a seed. Give it to `run --check`.
kind: train
model:
  model_type: deepseek_v3
  num_hidden_layers: 4
  first_k_dense_replace: 1
  hidden_size: 64
  intermediate_size: 176
  num_attention_heads: 4
  q_lora_rank: 32
  kv_lora_rank: 16
  qk_nope_head_dim: 16
  qk_rope_head_dim: 8
  v_head_dim: 16
  n_routed_experts: 16
  num_experts_per_tok: 4
  n_group: 4
  topk_group: 2
  moe_intermediate_size: 24
  vocab_size: 256
framework: meshwright
precision: fp32
batch: {global: 16, micro: 1, seq: 32}
parallel: {dp: 2, cp: 2, pp: 2, ep: 4, zero: 1}
moe: {overlap: true}
optimizer: {lr: 1e-3, clip: 1}
data: {steps: 3}
