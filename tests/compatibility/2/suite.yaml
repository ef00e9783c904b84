measure: false
jobs:
  - {name: gradients, op: all_reduce, bytes: 1GiB, ranks: 4, cluster: ideal}
