# NVIDIA DGX B200: eight B200 behind NVSwitch. PCIe, NICs and fabric are as in a DGX H100.
preset: dgx-h100
name: dgx-b200
device:
  name: B200 SXM 180GB
  generation: blackwell
  rated_power: 1000W               # vendor
  memory: 182859MiB                # nvidia-smi's 183359 MiB, less about 500 that CUDA does not see
  memory_bandwidth: 7700GB/s       # vendor
  tflops: {fp64: 37, fp32: 75, bf16: 2250, fp8: 4500, fp4: 9000} # vendor, dense
  multiprocessors: 148             # vendor
  efficiency: {matmul: 0.66, attention: 0.45}           # estimates; stas00/ml-engineering's best matmul is 78%
host: {name: Xeon 8570}
nvlink: {bandwidth: 900GB/s}       # vendor: 18 links of 50 GB/s
nccl: blackwell
