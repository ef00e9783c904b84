# A small model of every family, some with options switched on, for families_test.cpp and tests/interop/families.py.
common: {vocab_size: 96, hidden_size: 64, num_hidden_layers: 4, num_attention_heads: 4, pad_token_id: 0}
dense: &dense {intermediate_size: 80, num_key_value_heads: 2}
experts: &experts {num_experts_per_tok: 2, moe_intermediate_size: 24}
latent: &latent {intermediate_size: 80, num_key_value_heads: 4, q_lora_rank: 24, kv_lora_rank: 16, qk_nope_head_dim: 12,
                 qk_rope_head_dim: 8, v_head_dim: 10, n_routed_experts: 8, n_group: 2, topk_group: 1,
                 first_k_dense_replace: 1}
delta: &delta {num_key_value_heads: 2, head_dim: 24, linear_num_key_heads: 4, linear_num_value_heads: 8,
               linear_key_head_dim: 8, linear_value_head_dim: 6}
# Each is a list of maps that are laid over `common`.
models:
  - [{model_type: llama}, *dense]
  - [{model_type: llama, attention_bias: true, mlp_bias: true, head_dim: 24, tie_word_embeddings: true}, *dense]
  - [{model_type: llama, architectures: [LlamaForSequenceClassification], num_labels: 1}, *dense]
  - [{model_type: qwen2, architectures: [Qwen2ForTokenClassification], num_labels: 3}, *dense]
  - [{model_type: granite, residual_multiplier: 0.5}, *dense]
  - [{model_type: granitemoe, num_local_experts: 4}, *dense]
  - [{model_type: mistral, sliding_window: 6}, *dense]
  - [{model_type: mixtral, num_local_experts: 4}, *dense]
  - [{model_type: gpt2, n_inner: 80}]
  - [{model_type: qwen2}, *dense]
  - [{model_type: qwen3, head_dim: 24}, *dense]
  - [{model_type: qwen2_moe, num_experts: 4, shared_expert_intermediate_size: 40, decoder_sparse_step: 2}, *dense, *experts]
  - [{model_type: qwen3_moe, num_experts: 4, mlp_only_layers: [1]}, *dense, *experts]
  - [{model_type: qwen3_next, num_experts: 4, shared_expert_intermediate_size: 40}, *delta, *experts]
  - [{model_type: qwen3_5_text, intermediate_size: 80, full_attention_interval: 2}, *delta]
  - [{model_type: qwen3_5_moe_text, num_experts: 4, shared_expert_intermediate_size: 40}, *delta, *experts]
  - [{model_type: deepseek_v2}, *latent, *experts, {q_lora_rank: null}]
  - [{model_type: deepseek_v3, attention_bias: true}, *latent, *experts]
  - [{model_type: deepseek_v32, index_topk: 4, index_n_heads: 2, index_head_dim: 16}, *latent, *experts]
  - [{model_type: glm_moe_dsa, index_topk: 4, index_n_heads: 2, index_head_dim: 16, index_topk_freq: 2}, *latent, *experts]
  - [{model_type: glm4_moe_lite}, *latent, *experts]
  - [{model_type: glm4_moe, n_routed_experts: 4, head_dim: 24, use_qk_norm: true, attention_bias: true}, *dense, *experts]
  - [{model_type: glm, head_dim: 16}, *dense]
  - [{model_type: glm4, head_dim: 16}, *dense]
  - [{model_type: gemma, head_dim: 24}, *dense]
  - [{model_type: gemma2, head_dim: 24, sliding_window: 6}, *dense]
  - [{model_type: gemma3_text, head_dim: 24, sliding_window: 6, sliding_window_pattern: 2}, *dense]
  - [{model_type: gemma4_text, head_dim: 16, global_head_dim: 32, hidden_size_per_layer_input: 0, attention_k_eq_v: true,
      num_global_key_value_heads: 1, enable_moe_block: true, num_experts: 4, top_k_experts: 2, moe_intermediate_size: 24},
     *dense]
  - [{model_type: gemma4_text, head_dim: 16, global_head_dim: 32, hidden_size_per_layer_input: 8,
      vocab_size_per_layer_input: 96, num_kv_shared_layers: 2, use_double_wide_mlp: true,
      layer_types: [sliding_attention, full_attention, sliding_attention, full_attention]}, *dense]
  - [{model_type: llama4_text, head_dim: 16, intermediate_size_mlp: 112, num_local_experts: 4, attention_chunk_size: 8,
      interleave_moe_layer_step: 2}, *dense]
  - [{model_type: gpt_oss, head_dim: 24, num_local_experts: 4, num_experts_per_tok: 2, sliding_window: 6}, *dense]
  - [{model_type: phi, qk_layernorm: true}, *dense]
  - [{model_type: phi3}, *dense]
  - [{model_type: phimoe, num_local_experts: 4, attention_bias: true, lm_head_bias: true, tie_word_embeddings: true}, *dense]
  - [{model_type: minimax_m2, head_dim: 24, num_local_experts: 4, num_experts_per_tok: 2}, *dense]
  - [{model_type: olmo}, *dense]
  - [{model_type: olmo2}, *dense]
  - [{model_type: olmo3, sliding_window: 6}, *dense]
  - [{model_type: olmoe, num_experts: 4, num_experts_per_tok: 2}, *dense]
  - [{model_type: nemotron, mlp_bias: true}, *dense]
  - [{model_type: nemotron_h, hybrid_override_pattern: M*E-, head_dim: 24, mamba_num_heads: 8, mamba_head_dim: 16,
      ssm_state_size: 8, n_groups: 4, chunk_size: 8, n_routed_experts: 4, moe_shared_expert_intermediate_size: 40,
      moe_latent_size: 32}, *dense, *experts]
  - [{model_type: ernie4_5, head_dim: 24, use_bias: true}, *dense]
  - [{model_type: ernie4_5_moe, moe_num_experts: 4, moe_k: 2, moe_intermediate_size: 24, moe_layer_end_index: 2}, *dense]
  - [{model_type: smollm3}, *dense]
  - [{model_type: cohere, use_qk_norm: true}, *dense]
  - [{model_type: cohere2, sliding_window: 6}, *dense]
  - [{model_type: falcon}]
  - [{model_type: falcon, new_decoder_architecture: true, num_kv_heads: 2}]
  - [{model_type: falcon, multi_query: false, parallel_attn: false, bias: true, alibi: true}]
  - [{model_type: gpt_neox, intermediate_size: 80}]
  - [{model_type: megatron_gpt, num_experts: 4, shared_expert_intermediate_size: 40, qk_layernorm: true}, *dense, *experts]
