# NVIDIA DGX H100: eight H100 SXM behind NVSwitch, each beside a 400 Gb/s InfiniBand NIC, on rails.
# "Vendor" figures are NVIDIA's, as quoted in ai-dynamo/aiconfigurator and NVIDIA/dgxc-benchmarking.
name: dgx-h100
devices_per_node: 8
device:
  name: H100 SXM 80GB
  generation: hopper
  rated_power: 700W                # vendor
  memory: 81106MiB                 # what CUDA sees of nvidia-smi's 81559 MiB
  memory_bandwidth: 3350GB/s       # vendor
  tflops: {fp64: 67, fp32: 67, bf16: 989, fp8: 1979}    # vendor, dense
  multiprocessors: 132             # vendor
  efficiency:                      # of large kernels; stas00/ml-engineering's best matmul is 80%
    matmul: 0.765                  # fitted
    attention: 0.5792              # fitted
    memory: 0.85                   # estimate
    fp8: 0.9414                    # fitted
    blockwise: 0.7985              # fitted
    wide_attention: 1              # fitted
    fp8_attention: 0.65            # estimate
  power_exponent: 0.3492           # fitted
  group: 4us                       # as on B200
  launch: 4us                      # estimate
  kernel: 2us                      # estimate
host:                              # estimates for an eighth of two Xeon 8480C and 2 TB
  name: Xeon 8480C
  memory: 256GiB
  memory_bandwidth: 50GB/s
  tflops: {fp64: 0.4, bf16: 0.8}
nvlink: {bandwidth: 450GB/s, links: 18, multicast: true}                  # vendor
pcie:                              # gen 5 x16; the rest are estimates
  bandwidth: 64GB/s
  efficiency: 0.82
  latency: 5us
  devices_per_socket: 4
  socket_bandwidth: 64GB/s
nic: {count: 8, bandwidth: 400Gb/s, latency: 2us}       # vendor; the latency is an estimate
network: {topology: rail, nodes_per_leaf: 32}           # a DGX SuperPOD's scalable unit
disk: {read: 20GB/s, write: 10GB/s, latency: 20us}      # estimates for a node's NVMe array
library: nccl
nccl: hopper
