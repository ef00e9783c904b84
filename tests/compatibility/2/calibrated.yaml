# Measured on 1 host of 4 ranks on the cpu back end by `meshwright calibrate`.
preset: none
devices_per_node: 1048576
device:
  name: "AMD EPYC"
  memory_bandwidth: 22.65GB/s
  tflops: {fp64: 0.025, fp32: 0.0154, bf16: 0.006848}
  launch: 0.1188us
  kernel: 0.1235us
  memory: 25273536512
  kernels:
    adamw:
      - {dtype: float32, threads: 2, bytes: 917512, bandwidth: 0.0459GB/s}
      - {dtype: float32, threads: 2, bytes: 1550088, bandwidth: 0.0769GB/s}
      - {dtype: float32, threads: 2, bytes: 1892360, bandwidth: 0.0952GB/s}
      - {dtype: float32, threads: 2, bytes: 983048, bandwidth: 0.0595GB/s}
      - {dtype: float32, threads: 2, bytes: 1660808, bandwidth: 0.0831GB/s}
      - {dtype: float32, threads: 2, bytes: 2027528, bandwidth: 0.101GB/s}
      - {dtype: float32, threads: 1, bytes: 917512, bandwidth: 37.6GB/s}
      - {dtype: float32, threads: 1, bytes: 1550088, bandwidth: 37.8GB/s}
      - {dtype: float32, threads: 1, bytes: 1892360, bandwidth: 37.8GB/s}
      - {dtype: float32, threads: 1, bytes: 983048, bandwidth: 23.8GB/s}
      - {dtype: float32, threads: 1, bytes: 1660808, bandwidth: 24.3GB/s}
      - {dtype: float32, threads: 1, bytes: 2027528, bandwidth: 23.2GB/s}
    add:
      - {dtype: float32, threads: 2, bytes: 24576, bandwidth: 11.2GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 12288, bandwidth: 2.93GB/s}
      - {dtype: float32, threads: 1, bytes: 24576, bandwidth: 27GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 12288, bandwidth: 2.84GB/s}
    attention:
      - {dtype: float32, threads: 2, shape: [4, 32, 32, 16], tflops: 0.00325}
      - {dtype: bfloat16, threads: 2, shape: [4, 32, 32, 16], tflops: 0.00376}
      - {dtype: float32, threads: 1, shape: [4, 32, 32, 16], tflops: 0.00539}
      - {dtype: bfloat16, threads: 1, shape: [4, 32, 32, 16], tflops: 0.00341}
    attention_backward:
      - {dtype: float32, threads: 2, shape: [4, 32, 32, 16], tflops: 0.00502}
      - {dtype: bfloat16, threads: 2, shape: [4, 32, 32, 16], tflops: 0.00418}
      - {dtype: float32, threads: 1, shape: [4, 32, 32, 16], tflops: 0.00719}
      - {dtype: bfloat16, threads: 1, shape: [4, 32, 32, 16], tflops: 0.0059}
    cross_entropy:
      - {dtype: float32, threads: 2, bytes: 520, bandwidth: 0.0579GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 520, bandwidth: 0.0859GB/s}
      - {dtype: float32, threads: 1, bytes: 520, bandwidth: 0.177GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 520, bandwidth: 0.15GB/s}
    cross_entropy_backward:
      - {dtype: bfloat16, threads: 2, bytes: 131072, bandwidth: 6.2GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 65536, bandwidth: 2.71GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 131072, bandwidth: 8.42GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 65536, bandwidth: 2.82GB/s}
    embedding:
      - {dtype: bfloat16, threads: 2, bytes: 16384, bandwidth: 1.69GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 8192, bandwidth: 0.714GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 16384, bandwidth: 4.22GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 8192, bandwidth: 0.636GB/s}
    embedding_gradient:
      - {dtype: bfloat16, threads: 2, bytes: 40960, bandwidth: 0.975GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 20480, bandwidth: 0.559GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 40960, bandwidth: 1.47GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 20480, bandwidth: 0.781GB/s}
    expert_swiglu:
      - {dtype: float32, threads: 2, bytes: 68608, bandwidth: 4.9GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 34816, bandwidth: 2.63GB/s}
      - {dtype: float32, threads: 1, bytes: 68608, bandwidth: 7.68GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 34816, bandwidth: 2.61GB/s}
    expert_swiglu_backward:
      - {dtype: float32, threads: 2, bytes: 114688, bandwidth: 4.74GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 58368, bandwidth: 1.59GB/s}
      - {dtype: float32, threads: 1, bytes: 114688, bandwidth: 6.22GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 58368, bandwidth: 2.48GB/s}
    grouped_matmul:
      - {dtype: float32, threads: 2, shape: [8, 16, 44, 64], tflops: 0.0127}
      - {dtype: float32, threads: 2, shape: [8, 16, 64, 44], tflops: 0.0124}
      - {dtype: float32, threads: 2, shape: [8, 16, 64, 88], tflops: 0.0142}
      - {dtype: float32, threads: 2, shape: [8, 16, 88, 64], tflops: 0.00837}
      - {dtype: float32, threads: 2, shape: [8, 64, 44, 16], tflops: 0.0149}
      - {dtype: float32, threads: 2, shape: [8, 88, 64, 16], tflops: 0.0156}
      - {dtype: bfloat16, threads: 2, shape: [8, 16, 44, 64], tflops: 0.00819}
      - {dtype: bfloat16, threads: 2, shape: [8, 16, 64, 44], tflops: 0.0188}
      - {dtype: bfloat16, threads: 2, shape: [8, 16, 64, 88], tflops: 0.0171}
      - {dtype: bfloat16, threads: 2, shape: [8, 16, 88, 64], tflops: 0.0161}
      - {dtype: bfloat16, threads: 2, shape: [8, 64, 44, 16], tflops: 0.0168}
      - {dtype: bfloat16, threads: 2, shape: [8, 88, 64, 16], tflops: 0.019}
      - {dtype: float32, threads: 1, shape: [8, 16, 44, 64], tflops: 0.026}
      - {dtype: float32, threads: 1, shape: [8, 16, 64, 44], tflops: 0.0149}
      - {dtype: float32, threads: 1, shape: [8, 16, 64, 88], tflops: 0.0312}
      - {dtype: float32, threads: 1, shape: [8, 16, 88, 64], tflops: 0.0109}
      - {dtype: float32, threads: 1, shape: [8, 64, 44, 16], tflops: 0.0309}
      - {dtype: float32, threads: 1, shape: [8, 88, 64, 16], tflops: 0.0351}
      - {dtype: bfloat16, threads: 1, shape: [8, 16, 44, 64], tflops: 0.0191}
      - {dtype: bfloat16, threads: 1, shape: [8, 16, 64, 44], tflops: 0.0188}
      - {dtype: bfloat16, threads: 1, shape: [8, 16, 64, 88], tflops: 0.0191}
      - {dtype: bfloat16, threads: 1, shape: [8, 16, 88, 64], tflops: 0.00125}
      - {dtype: bfloat16, threads: 1, shape: [8, 64, 44, 16], tflops: 0.0236}
      - {dtype: bfloat16, threads: 1, shape: [8, 88, 64, 16], tflops: 0.0236}
    logit_summary:
      - {dtype: bfloat16, threads: 2, bytes: 65536, bandwidth: 2.59GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 32768, bandwidth: 1.33GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 65536, bandwidth: 4.4GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 32768, bandwidth: 1.58GB/s}
    matmul:
      - {dtype: float32, threads: 2, shape: [1, 8, 64, 32], tflops: 0.0059}
      - {dtype: float32, threads: 2, shape: [1, 32, 8, 64], tflops: 0.0102}
      - {dtype: float32, threads: 2, shape: [1, 32, 64, 8], tflops: 0.00908}
      - {dtype: float32, threads: 2, shape: [1, 32, 64, 64], tflops: 0.0191}
      - {dtype: float32, threads: 2, shape: [1, 32, 64, 96], tflops: 0.011}
      - {dtype: float32, threads: 2, shape: [1, 32, 64, 176], tflops: 0.0164}
      - {dtype: float32, threads: 2, shape: [1, 32, 64, 352], tflops: 0.0215}
      - {dtype: float32, threads: 2, shape: [1, 32, 64, 512], tflops: 0.000159}
      - {dtype: float32, threads: 2, shape: [1, 32, 96, 64], tflops: 0.0142}
      - {dtype: float32, threads: 2, shape: [1, 32, 176, 64], tflops: 0.0202}
      - {dtype: float32, threads: 2, shape: [1, 32, 352, 64], tflops: 0.0192}
      - {dtype: float32, threads: 2, shape: [1, 32, 512, 64], tflops: 0.000138}
      - {dtype: float32, threads: 2, shape: [1, 64, 64, 32], tflops: 0.0184}
      - {dtype: float32, threads: 2, shape: [1, 64, 176, 32], tflops: 0.0198}
      - {dtype: float32, threads: 2, shape: [1, 96, 64, 32], tflops: 0.0177}
      - {dtype: float32, threads: 2, shape: [1, 352, 64, 32], tflops: 0.0227}
      - {dtype: float32, threads: 2, shape: [1, 512, 64, 32], tflops: 0.000112}
      - {dtype: bfloat16, threads: 2, shape: [1, 8, 64, 32], tflops: 0.00643}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 8, 64], tflops: 0.0114}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 64, 8], tflops: 0.00691}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 64, 64], tflops: 0.0235}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 64, 96], tflops: 0.0112}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 64, 176], tflops: 0.029}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 64, 352], tflops: 0.0366}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 64, 512], tflops: 0.000105}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 96, 64], tflops: 0.0156}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 176, 64], tflops: 0.0313}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 352, 64], tflops: 0.0264}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 512, 64], tflops: 0.00023}
      - {dtype: bfloat16, threads: 2, shape: [1, 64, 64, 32], tflops: 0.0198}
      - {dtype: bfloat16, threads: 2, shape: [1, 64, 176, 32], tflops: 0.0292}
      - {dtype: bfloat16, threads: 2, shape: [1, 96, 64, 32], tflops: 0.0251}
      - {dtype: bfloat16, threads: 2, shape: [1, 352, 64, 32], tflops: 0.0362}
      - {dtype: bfloat16, threads: 2, shape: [1, 512, 64, 32], tflops: 8.74e-05}
      - {dtype: float32, threads: 1, shape: [1, 8, 64, 32], tflops: 0.0188}
      - {dtype: float32, threads: 1, shape: [1, 32, 8, 64], tflops: 0.0226}
      - {dtype: float32, threads: 1, shape: [1, 32, 64, 8], tflops: 0.0135}
      - {dtype: float32, threads: 1, shape: [1, 32, 64, 64], tflops: 0.0345}
      - {dtype: float32, threads: 1, shape: [1, 32, 64, 96], tflops: 0.0371}
      - {dtype: float32, threads: 1, shape: [1, 32, 64, 176], tflops: 0.031}
      - {dtype: float32, threads: 1, shape: [1, 32, 64, 352], tflops: 0.039}
      - {dtype: float32, threads: 1, shape: [1, 32, 64, 512], tflops: 0.0396}
      - {dtype: float32, threads: 1, shape: [1, 32, 96, 64], tflops: 0.0253}
      - {dtype: float32, threads: 1, shape: [1, 32, 176, 64], tflops: 0.0393}
      - {dtype: float32, threads: 1, shape: [1, 32, 352, 64], tflops: 0.0332}
      - {dtype: float32, threads: 1, shape: [1, 32, 512, 64], tflops: 0.0315}
      - {dtype: float32, threads: 1, shape: [1, 64, 64, 32], tflops: 0.0396}
      - {dtype: float32, threads: 1, shape: [1, 64, 176, 32], tflops: 0.0409}
      - {dtype: float32, threads: 1, shape: [1, 96, 64, 32], tflops: 0.0421}
      - {dtype: float32, threads: 1, shape: [1, 352, 64, 32], tflops: 0.0429}
      - {dtype: float32, threads: 1, shape: [1, 512, 64, 32], tflops: 0.0378}
      - {dtype: bfloat16, threads: 1, shape: [1, 8, 64, 32], tflops: 0.0105}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 8, 64], tflops: 0.0117}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 64, 8], tflops: 0.0101}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 64, 64], tflops: 0.0259}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 64, 96], tflops: 0.03}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 64, 176], tflops: 0.0297}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 64, 352], tflops: 0.032}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 64, 512], tflops: 0.0337}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 96, 64], tflops: 0.0161}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 176, 64], tflops: 0.0309}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 352, 64], tflops: 0.0271}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 512, 64], tflops: 0.0276}
      - {dtype: bfloat16, threads: 1, shape: [1, 64, 64, 32], tflops: 0.0275}
      - {dtype: bfloat16, threads: 1, shape: [1, 64, 176, 32], tflops: 0.0288}
      - {dtype: bfloat16, threads: 1, shape: [1, 96, 64, 32], tflops: 0.0277}
      - {dtype: bfloat16, threads: 1, shape: [1, 352, 64, 32], tflops: 0.0324}
      - {dtype: bfloat16, threads: 1, shape: [1, 512, 64, 32], tflops: 0.0298}
    permute:
      - {dtype: float32, threads: 2, bytes: 41472, bandwidth: 3.72GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 20992, bandwidth: 1.1GB/s}
      - {dtype: float32, threads: 1, bytes: 41472, bandwidth: 8.64GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 20992, bandwidth: 2.12GB/s}
    rms_norm:
      - {dtype: float32, threads: 2, bytes: 4288, bandwidth: 2.47GB/s}
      - {dtype: float32, threads: 2, bytes: 16768, bandwidth: 5.43GB/s}
      - {dtype: float32, threads: 2, bytes: 16960, bandwidth: 3.05GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 2208, bandwidth: 1.09GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 8448, bandwidth: 2.27GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 8736, bandwidth: 1.37GB/s}
      - {dtype: float32, threads: 1, bytes: 4288, bandwidth: 3.15GB/s}
      - {dtype: float32, threads: 1, bytes: 16768, bandwidth: 9.39GB/s}
      - {dtype: float32, threads: 1, bytes: 16960, bandwidth: 4.15GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 2208, bandwidth: 0.982GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 8448, bandwidth: 2.14GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 8736, bandwidth: 1.25GB/s}
    rms_norm_backward:
      - {dtype: float32, threads: 2, bytes: 6336, bandwidth: 2.16GB/s}
      - {dtype: float32, threads: 2, bytes: 24960, bandwidth: 4.47GB/s}
      - {dtype: float32, threads: 2, bytes: 25152, bandwidth: 3.75GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 3232, bandwidth: 0.825GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 12544, bandwidth: 1.72GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 12832, bandwidth: 1.29GB/s}
      - {dtype: float32, threads: 1, bytes: 6336, bandwidth: 4.47GB/s}
      - {dtype: float32, threads: 1, bytes: 24960, bandwidth: 12.1GB/s}
      - {dtype: float32, threads: 1, bytes: 25152, bandwidth: 5.57GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 3232, bandwidth: 1.49GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 12544, bandwidth: 3.08GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 12832, bandwidth: 1.87GB/s}
    rms_norm_gradient:
      - {dtype: float32, threads: 2, bytes: 4352, bandwidth: 3.76GB/s}
      - {dtype: float32, threads: 2, bytes: 17024, bandwidth: 0.00341GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 2304, bandwidth: 1.71GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 8832, bandwidth: 0.00143GB/s}
      - {dtype: float32, threads: 1, bytes: 4352, bandwidth: 4.78GB/s}
      - {dtype: float32, threads: 1, bytes: 17024, bandwidth: 14.1GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 2304, bandwidth: 2.3GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 8832, bandwidth: 4.9GB/s}
    rotary:
      - {dtype: float32, threads: 2, bytes: 26624, bandwidth: 4.86GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 14336, bandwidth: 1.61GB/s}
      - {dtype: float32, threads: 1, bytes: 26624, bandwidth: 9.68GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 14336, bandwidth: 2.09GB/s}
    route:
      - {dtype: float32, threads: 2, bytes: 3072, bandwidth: 0.139GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 2560, bandwidth: 0.148GB/s}
      - {dtype: float32, threads: 1, bytes: 3072, bandwidth: 0.211GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 2560, bandwidth: 0.159GB/s}
    route_backward:
      - {dtype: float32, threads: 2, bytes: 4096, bandwidth: 0.346GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 3584, bandwidth: 0.315GB/s}
      - {dtype: float32, threads: 1, bytes: 4096, bandwidth: 0.489GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 3584, bandwidth: 0.388GB/s}
    sort_tokens:
      - {dtype: float32, threads: 2, bytes: 2592, bandwidth: 0.403GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 2592, bandwidth: 0.533GB/s}
      - {dtype: float32, threads: 1, bytes: 2592, bandwidth: 0.683GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 2592, bandwidth: 0.587GB/s}
    sort_tokens_backward:
      - {dtype: float32, threads: 2, bytes: 2560, bandwidth: 1.46GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 2560, bandwidth: 1.82GB/s}
      - {dtype: float32, threads: 1, bytes: 2560, bandwidth: 3.22GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 2560, bandwidth: 3.65GB/s}
    step_control:
      - {dtype: float32, threads: 2, bytes: 32, bandwidth: 0.0165GB/s}
      - {dtype: float32, threads: 1, bytes: 32, bandwidth: 0.0415GB/s}
    sum_squares:
      - {dtype: float32, threads: 2, bytes: 131080, bandwidth: 0.00938GB/s}
      - {dtype: float32, threads: 2, bytes: 221448, bandwidth: 0.00584GB/s}
      - {dtype: float32, threads: 2, bytes: 270344, bandwidth: 0.0781GB/s}
      - {dtype: float32, threads: 1, bytes: 131080, bandwidth: 2.93GB/s}
      - {dtype: float32, threads: 1, bytes: 221448, bandwidth: 4.14GB/s}
      - {dtype: float32, threads: 1, bytes: 270344, bandwidth: 4.15GB/s}
    swiglu:
      - {dtype: float32, threads: 2, bytes: 67584, bandwidth: 8.58GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 33792, bandwidth: 4.2GB/s}
      - {dtype: float32, threads: 1, bytes: 67584, bandwidth: 12.6GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 33792, bandwidth: 4.2GB/s}
    swiglu_backward:
      - {dtype: float32, threads: 2, bytes: 112640, bandwidth: 6.81GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 56320, bandwidth: 4.27GB/s}
      - {dtype: float32, threads: 1, bytes: 112640, bandwidth: 13.6GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 56320, bandwidth: 4.78GB/s}
    unpermute:
      - {dtype: float32, threads: 2, bytes: 41472, bandwidth: 7.78GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 20992, bandwidth: 2.64GB/s}
      - {dtype: float32, threads: 1, bytes: 41472, bandwidth: 13.6GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 20992, bandwidth: 3.3GB/s}
loopback: 9.2GB/s
disk: {read: 2GB/s, write: 1GB/s, latency: 5us}
library: gloo
gloo:
  call: 1288us
  hop: 9.463us
  network_hop: 30us
  network_peer: 20us
  message_cpu: 111.2us
  efficiency: 0.8
  nic_efficiency: 0.956
  crowding: 0.1
  copy_bandwidth: 6.778GB/s
shared_cores: 2
