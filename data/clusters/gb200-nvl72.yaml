# NVIDIA GB200 NVL72: racks of 18 nodes with four GPUs each, all in one NVLink domain. It takes the B200's NCCL constants.
preset: dgx-b200
name: gb200-nvl72
devices_per_node: 4
device:
  name: GB200 186GB
  rated_power: 1200W               # vendor
  memory: 188971MiB                # nvidia-smi's 189471 MiB, less about 500 that CUDA does not see
  memory_bandwidth: 8000GB/s       # vendor
  tflops: {fp64: 40, fp32: 80, bf16: 2500, fp8: 5000, fp4: 10000} # vendor, dense
  multiprocessors: 152             # vendor
  efficiency:                      # sustained; stas00/ml-engineering's best matmul is 73%
    matmul: 0.6964                 # fitted
    attention: 0.5684              # fitted
  host_slowdown: 1.452             # fitted
host: {name: Grace, memory: 240GiB, memory_bandwidth: 190GB/s}    # estimates for half of a Grace CPU
nvlink: {nodes: 18}
pcie: {bandwidth: 225GB/s, devices_per_socket: 2}       # NVLink-C2C: 450 GB/s each way for two GPUs
nic: {count: 4}                    # vendor
network: {nodes_per_leaf: 18}
