# What nccl-tests' all_reduce_perf would print on two DGX H100 nodes, with the algorithm and the limit at each size.
kind: collective
op: all_reduce
bytes: {from: 1KiB, to: 4GiB, factor: 4}
ranks: 16
ranks_per_node: 8
cluster: dgx-h100
