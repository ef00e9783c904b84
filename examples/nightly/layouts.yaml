# Simulated only, so it runs anywhere.
measure: false
tolerance: 2%
defaults: {cluster: dgx-h100}
jobs:
  - {name: every-nic, kind: links, bytes: 1GiB, ranks: 32}
  - {name: gradients, op: all_reduce, bytes: 1GiB, sweep: {ranks: [8, 32]}}
  - name: llama-8b
    model: llama-3-8b
    batch: {global: 128, micro: 1, seq: 4096}
    parallel: {dp: 16, tp: 2, zero: 1}
