# The models that torchtitan 0.3 has built in, by its name and flavor, as a job's `model`. Sizes are from its source.
llama3:
  8B: llama-3-8b
  70B: llama-3-70b
  405B: llama-3.1-405b
  1B: llama-3.2-1b
  3B: {preset: llama-3.2-1b, num_hidden_layers: 28, hidden_size: 3072, num_attention_heads: 24, head_dim: 128}
  debugmodel: {model_type: llama, num_hidden_layers: 6, hidden_size: 256, intermediate_size: 768,
               num_attention_heads: 16, vocab_size: 2048, rope_theta: 500000, rms_norm_eps: 1e-5}
qwen3:
  0.6B: {preset: qwen3-32b, num_hidden_layers: 28, hidden_size: 1024, intermediate_size: 3072, num_attention_heads: 16,
         tie_word_embeddings: true}
  1.7B: {preset: qwen3-32b, num_hidden_layers: 28, hidden_size: 2048, intermediate_size: 6144, num_attention_heads: 16,
         tie_word_embeddings: true}
  4B: {preset: qwen3-32b, num_hidden_layers: 36, hidden_size: 2560, intermediate_size: 9728, num_attention_heads: 32,
       tie_word_embeddings: true}
  8B: {preset: qwen3-32b, num_hidden_layers: 36, hidden_size: 4096, intermediate_size: 12288, num_attention_heads: 32}
  14B: {preset: qwen3-32b, num_hidden_layers: 40, intermediate_size: 17408, num_attention_heads: 40}
  32B: qwen3-32b
  30B-A3B: qwen3-30b-a3b
  235B-A22B: {preset: qwen3-30b-a3b, num_hidden_layers: 94, hidden_size: 4096, intermediate_size: 12288,
              num_attention_heads: 64, moe_intermediate_size: 1536, rope_theta: 5000000}
  debugmodel_moe: {preset: qwen3-30b-a3b, num_hidden_layers: 8, hidden_size: 256, num_attention_heads: 16,
                   num_key_value_heads: 8, num_experts: 64, vocab_size: 2048}
deepseek_v3:
  671B: deepseek-v3
  16B: {model_type: deepseek_v2, num_hidden_layers: 27, hidden_size: 2048, intermediate_size: 10944,
        num_attention_heads: 16, q_lora_rank: 0, moe_intermediate_size: 1408, first_k_dense_replace: 1}
  236B: {model_type: deepseek_v2, num_hidden_layers: 60, hidden_size: 5120, intermediate_size: 12288,
         num_attention_heads: 128, num_experts: 160, moe_intermediate_size: 1536, first_k_dense_replace: 1,
         topk_method: group_limited_greedy, n_group: 8, topk_group: 3, routed_scaling_factor: 16}
