# After each step of reinforcement learning, a 16-GPU trainer hands its weights to two 4-GPU inference engines.
kind: reshard
model: qwen3-32b
cluster: dgx-h100
src: {layout: fsdp2, parallel: {dp: 16}, dtype: float32}
dst: {layout: vllm, parallel: {dp: 2, tp: 4}, ranks: 16-23, dtype: bfloat16}
