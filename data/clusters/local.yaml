# This machine: any number of CPU ranks that share its cores and talk through Gloo over loopback TCP.
# Cores and memory are read from the machine. The rest are rough figures, which a calibrated local.yaml in the
# data folder replaces.
name: local
calibrated: false
devices_per_node: 1048576
device:
  name: CPU
  memory_bandwidth: 12GB/s
  tflops: {fp64: 0.025, fp32: 0.05, bf16: 0.02}
  launch: 2us
  kernel: 2us
loopback: 4GB/s
disk: {read: 2GB/s, write: 1GB/s, latency: 5us}
library: gloo
gloo: {call: 20us, hop: 25us, network_hop: 30us, network_peer: 20us, message_cpu: 10us, efficiency: 0.8, nic_efficiency: 0.956, crowding: 0.1, copy_bandwidth: 6GB/s}
