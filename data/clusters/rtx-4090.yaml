# A server of eight RTX 4090, two to a PCIe switch, with one 100 Gb/s NIC. GeForce drivers have no peer-to-peer
# transfers, so all traffic goes through host memory. No published run is on this GPU, so its efficiencies are estimates.
preset: l40s
name: rtx-4090
device:
  name: RTX 4090 24GB
  rated_power: 450W                # vendor
  memory: 24110MiB                 # what CUDA sees of nvidia-smi's 24564 MiB
  memory_bandwidth: 1008GB/s       # vendor
  tflops: {fp64: 1.3, fp32: 82.6, bf16: 165, fp8: 330}  # vendor, dense, accumulating in fp32
  multiprocessors: 128             # vendor
  efficiency: {matmul: 0.92, attention: 0.8}            # estimates: at this half rate, power is no limit
host: {memory: 64GiB}
pcie: {devices_per_switch: 2, peer_to_peer: false}
nic: {count: 1, bandwidth: 100Gb/s}
