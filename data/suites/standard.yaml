# A cluster's nightly check. Jobs that name no ranks take all that the launcher started, or four without one.
name: standard
tolerance: 10%
jobs:
  - {name: every-link, kind: links, bytes: 64MiB}
  - {name: bandwidth, bytes: 64MiB, sweep: {op: [all_reduce, all_gather, reduce_scatter, all_to_all]}}
  - {name: latency, op: all_reduce, bytes: 4KiB, tolerance: 50%}
  - {name: stage-to-stage, op: send_recv, bytes: 32MiB}
