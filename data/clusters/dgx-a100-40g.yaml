# NVIDIA DGX A100 with 40 GB GPUs. Its links are those of the 80 GB model.
preset: dgx-a100
name: dgx-a100-40g
device:
  name: A100 SXM 40GB
  memory: 40441MiB                 # what CUDA sees of nvidia-smi's 40960 MiB
  memory_bandwidth: 1555GB/s       # vendor
host: {memory: 128GiB}             # an eighth of 1 TB
