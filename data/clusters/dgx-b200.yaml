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
  efficiency:                      # sustained; stas00/ml-engineering's best matmul is 78%
    matmul: 0.5401                 # fitted
    attention: 0.4917              # fitted
    memory: 0.6808                 # fitted
    fp8: 0.9278                    # fitted
    mxfp8: 0.9065                  # fitted
    nvfp4: 0.8371                  # fitted
    fp8_attention: 0.5759          # fitted
    wide_attention: 0.78           # from data/measurements/b200-kernels.csv
  softmax_share: 1                 # fitted
  group: 4.5us                     # from data/measurements/b200-kernels.csv
  burst: 0.1972                    # fitted
  introduced: 2025-01
  early_slowdown: 0.4196           # fitted
host: {name: Xeon 8570}
nvlink: {bandwidth: 900GB/s}       # vendor: 18 links of 50 GB/s
nccl: blackwell
