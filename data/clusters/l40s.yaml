# A server of eight L40S on PCIe, four to a switch, with a 200 Gb/s NIC beside each switch. Servers differ, so give
# yours with `topology`. No published run is on this GPU, so its efficiencies are estimates.
preset: dgx-a100
name: l40s
device:
  name: L40S 48GB
  generation: ada
  rated_power: 350W                # vendor
  memory: 45568MiB                 # nvidia-smi's 46068 MiB with ECC, less about 500 that CUDA does not see
  memory_bandwidth: 864GB/s        # vendor
  tflops: {fp64: 1.4, fp32: 91.6, bf16: 362, fp8: 733}  # vendor, dense
  multiprocessors: 142             # vendor
  efficiency: {matmul: 0.65, attention: 0.5}            # estimates: 350 W does not sustain its peak clock
host: {name: Xeon, memory: 128GiB}
nvlink: none
pcie: {devices_per_switch: 4}
nic: {count: 2}
network: {topology: fat-tree}
