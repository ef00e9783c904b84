# Eight H800 SXM: an H100 node with eight NVLinks a GPU in place of 18, and little fp64.
preset: dgx-h100
name: h800
device:
  name: H800 SXM 80GB
  tflops: {fp64: 1}                # vendor
nvlink: {bandwidth: 200GB/s, links: 8}                  # vendor
