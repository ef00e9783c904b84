# NVIDIA DGX A100: eight A100 SXM 80GB behind NVSwitch, with eight 200 Gb/s InfiniBand NICs, on rails.
# "Vendor" figures are NVIDIA's, as quoted in ai-dynamo/aiconfigurator and on glennklockwood.com.
name: dgx-a100
devices_per_node: 8
device:
  name: A100 SXM 80GB
  generation: ampere
  rated_power: 400W                # vendor
  memory: 81420MiB                 # nvidia-smi's 81920 MiB, less about 500 that CUDA does not see
  memory_bandwidth: 2039GB/s       # vendor
  tflops: {fp64: 19.5, fp32: 19.5, bf16: 312}           # vendor, dense; there is no fp8
  multiprocessors: 108             # vendor
  efficiency:                      # of large kernels; stas00/ml-engineering's best matmul is 87%
    matmul: 0.8805                 # fitted
    attention: 0.618               # fitted
    memory: 0.85                   # estimate
  group: 4us                       # as on B200
  host_slowdown: 1.2               # estimate
  launch: 5us                      # estimate
  kernel: 2.5us                    # estimate
host:                              # estimates for an eighth of two EPYC 7742 and 2 TB
  name: EPYC 7742
  memory: 256GiB
  memory_bandwidth: 35GB/s
  tflops: {fp64: 0.4, bf16: 0.8}
nvlink: {bandwidth: 300GB/s, links: 12}                 # vendor
pcie:                              # gen 4 x16, two GPUs a switch; the rest are estimates
  bandwidth: 32GB/s
  efficiency: 0.8
  latency: 6us
  devices_per_switch: 2
  devices_per_socket: 4
  socket_bandwidth: 48GB/s
nic: {count: 8, bandwidth: 200Gb/s, latency: 2us}       # vendor; the latency is an estimate
network: {topology: rail, nodes_per_leaf: 20}           # a DGX SuperPOD's scalable unit
disk: {read: 14GB/s, write: 7GB/s, latency: 20us}       # estimates for a node's NVMe array
library: nccl
nccl: ampere
