{op: all_reduce, bytes: 1MiB, ranks: 4, ranks_per_node: 2, cluster: {preset: dgx-a100, nic: {count: 2}}}
