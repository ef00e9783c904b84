# NVIDIA GB300 NVL72: a GB200 NVL72 with more memory, faster fp4 and attention, and 800 Gb/s NICs.
preset: gb200-nvl72
name: gb300-nvl72
device:
  name: GB300 279GB
  rated_power: 1400W               # vendor
  memory: 283708MiB                # nvidia-smi's 284208 MiB, less about 500 that CUDA does not see
  tflops: {fp64: 1.4, fp4: 15000}  # vendor, dense
  efficiency:
    matmul: 0.7621                 # fitted
    attention: 0.6445              # fitted
nic: {bandwidth: 800Gb/s}          # vendor
