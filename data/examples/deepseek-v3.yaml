# DeepSeek-V3 on 256 GB200s. A rack holds each stage's 256 experts, so tokens reach them over NVLink.
kind: train
model: deepseek-v3
cluster: gb200-nvl72
batch: {global: 2048, micro: 1, seq: 4096}
parallel: {dp: 64, pp: 4, ep: 64, zero: 1}
pipeline: {schedule: interleaved, chunks: 4, split_spec: [4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 1]}
moe: {dispatcher: hybridep}
precision: mxfp8
recompute: {modules: [mla_up_proj, moe_act]}
loss: fused
