# Mixtral 8x7B on 64 H100s. A node holds one layer's eight experts, so tokens reach them over NVLink.
kind: train
model: mixtral-8x7b
cluster: dgx-h100
batch: {global: 256, micro: 1, seq: 4096}
parallel: {dp: 16, pp: 4, ep: 8, zero: 1}
