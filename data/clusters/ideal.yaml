# One device and one full-duplex NIC a node on a non-blocking switch, with no latency or overhead.
# Rates are an H100's peaks, all reached in full.
name: ideal
devices_per_node: 1
device:
  name: ideal
  memory: 80GiB
  memory_bandwidth: 3350GB/s
  tflops: {fp64: 67, fp32: 67, bf16: 989, fp8: 1979}
pcie: {bandwidth: 64GB/s}
nic: {count: 1, bandwidth: 50GB/s}
disk: {read: 20GB/s, write: 20GB/s}
library: none
