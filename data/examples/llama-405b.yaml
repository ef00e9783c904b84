# Llama 3.1 405B on 16,384 H100s. The batch is Meta's (arXiv 2407.21783, table 4). Context parallelism replaces half of
# Meta's 16 pipeline ranks, whose activations would not fit under megatron-core.
kind: train
model: llama-3.1-405b
cluster: dgx-h100
framework: megatron-core
batch: {global: 2048, micro: 1, seq: 8192}
parallel: {dp: 128, tp: 8, pp: 8, cp: 2, zero: 1, sequence_parallel: true}
pipeline: {schedule: interleaved, chunks: 16}
recompute: selective
