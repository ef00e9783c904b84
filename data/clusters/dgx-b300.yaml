# NVIDIA DGX B300: a DGX B200 with more memory, faster fp4 and attention, and 800 Gb/s NICs.
preset: dgx-b200
name: dgx-b300
device:
  name: B300 SXM 270GB
  rated_power: 1100W               # vendor
  memory: 274540MiB                # nvidia-smi's 275040 MiB, less about 500 that CUDA does not see
  tflops: {fp64: 1.2, fp4: 13500}  # vendor, dense
  efficiency:
    matmul: 0.6359                 # fitted
    attention: 0.57                # fitted
host: {name: Xeon 6776P}
pcie: {bandwidth: 128GB/s}         # gen 6 x16
nic: {bandwidth: 800Gb/s}          # vendor
