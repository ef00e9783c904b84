# NVIDIA DGX H200: a DGX H100 with more and faster memory. It takes the H100's NCCL constants, having the same links.
preset: dgx-h100
name: dgx-h200
device:
  name: H200 SXM 141GB
  memory: 143271MiB                # nvidia-smi's 143771 MiB, less about 500 that CUDA does not see
  memory_bandwidth: 4800GB/s       # vendor
