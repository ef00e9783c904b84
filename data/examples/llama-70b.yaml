# One training step of Llama 3 70B on 256 H100s, and what a trillion tokens would cost.
kind: train
model: llama-3-70b
cluster: dgx-h100
framework: megatron-core
batch: {global: 512, micro: 1, seq: 8192}
parallel: {dp: 8, tp: 8, pp: 4, zero: 1, sequence_parallel: true}
pipeline: {schedule: interleaved, chunks: 4}
budget: {tokens: 1T, gpu_hour_price: 2.5}
