# GPT-2's weights, from a 2x2 training layout to a 3-rank inference layout. The values are made up; for the real ones
# add weights=model.safetensors, from openai-community/gpt2.
kind: reshard
model: gpt2
dtype: float32
src: {mesh: "dp=2,tp=2"}
dst: {mesh: "tp=3"}
# Training shards for tp first, and then shards dim 0 over dp. GPT-2 stores its matrices as [in, out], and c_attn holds
# queries, keys and values side by side, so a rank takes a share of each.
tensors:
  - {name: "*.c_attn.weight", src: "S0, Shard(1, split_factor=3)", dst: "Shard(1, split_factor=3)"}
  - {name: "*.c_attn.bias", src: "Shard(0, shard_order=1), Shard(0, split_factor=3)", dst: "Shard(0, split_factor=3)"}
  - {name: "*.c_fc.weight", src: "S0, S1", dst: S1}
  - {name: "*.c_fc.bias", src: "Shard(0, shard_order=1), S0", dst: S0}
  - {name: "*.c_proj.weight", src: "Shard(0, shard_order=1), S0", dst: S0}
  - {name: "*wte.weight", src: "Shard(0, shard_order=1), S0", dst: S0}
  - {name: "*", src: "S0, R", dst: R}
