# AWS p5.48xlarge: eight H100 SXM behind NVSwitch, and four 100 Gb/s EFA adapters for each.
preset: dgx-h100
name: aws-p5
host: {name: EPYC 7R13, memory_bandwidth: 35GB/s}       # estimate
nic:
  count: 32                        # AWS's figure
  bandwidth: 100Gb/s
  latency: 15us                    # estimate; the fit of hopper-efa covers the rest
network: {topology: fat-tree}
nccl: hopper-efa
