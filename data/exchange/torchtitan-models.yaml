# The models that torchtitan 0.2.2 has built in, by its name and flavor, as a job's `model`. Sizes are from its source.
llama3:
  8B: llama-3-8b
  70B: llama-3-70b
  405B: llama-3.1-405b
  debugmodel: {model_type: llama, num_hidden_layers: 6, hidden_size: 256, intermediate_size: 768,
               num_attention_heads: 16, vocab_size: 2048, rope_theta: 500000}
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
deepseek_v3:
  671B: deepseek-v3
