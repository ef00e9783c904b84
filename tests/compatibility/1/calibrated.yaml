# Measured on 1 host of 4 ranks on the cpu back end by `meshwright calibrate`.
preset: none
devices_per_node: 1048576
device:
  name: "AMD EPYC"
  memory_bandwidth: 44.11GB/s
  tflops: {fp64: 0.025, fp32: 0.0288, bf16: 0.01825}
  launch: 0.9663us
  kernel: 0.1443us
  memory: 25273536512
  kernels:
    adamw:
      - {dtype: float32, threads: 2, bytes: 917512, bandwidth: 34.3GB/s}
      - {dtype: float32, threads: 2, bytes: 2474760, bandwidth: 62.6GB/s}
      - {dtype: float32, threads: 2, bytes: 983048, bandwidth: 40.6GB/s}
      - {dtype: float32, threads: 2, bytes: 2651528, bandwidth: 47.8GB/s}
      - {dtype: float32, threads: 1, bytes: 917512, bandwidth: 57.5GB/s}
      - {dtype: float32, threads: 1, bytes: 2474760, bandwidth: 59.2GB/s}
      - {dtype: float32, threads: 1, bytes: 7340040, bandwidth: 42.4GB/s}
      - {dtype: float32, threads: 1, bytes: 9881096, bandwidth: 44.4GB/s}
      - {dtype: float32, threads: 1, bytes: 983048, bandwidth: 32.5GB/s}
      - {dtype: float32, threads: 1, bytes: 2651528, bandwidth: 31.8GB/s}
    add:
      - {dtype: float32, threads: 2, bytes: 24576, bandwidth: 28.6GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 12288, bandwidth: 6.38GB/s}
      - {dtype: float32, threads: 1, bytes: 24576, bandwidth: 42.3GB/s}
      - {dtype: float32, threads: 1, bytes: 393216, bandwidth: 37.4GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 12288, bandwidth: 5.33GB/s}
    attention:
      - {dtype: float32, threads: 2, shape: [4, 32, 32, 16], tflops: 0.00529}
      - {dtype: bfloat16, threads: 2, shape: [4, 32, 32, 16], tflops: 0.00509}
      - {dtype: float32, threads: 1, shape: [4, 32, 32, 16], tflops: 0.00626}
      - {dtype: float32, threads: 1, shape: [8, 128, 128, 32], tflops: 0.0216}
      - {dtype: bfloat16, threads: 1, shape: [4, 32, 32, 16], tflops: 0.00438}
    attention_backward:
      - {dtype: float32, threads: 2, shape: [4, 32, 32, 16], tflops: 0.00863}
      - {dtype: bfloat16, threads: 2, shape: [4, 32, 32, 16], tflops: 0.00701}
      - {dtype: float32, threads: 1, shape: [4, 32, 32, 16], tflops: 0.0113}
      - {dtype: float32, threads: 1, shape: [8, 128, 128, 32], tflops: 0.00584}
      - {dtype: bfloat16, threads: 1, shape: [4, 32, 32, 16], tflops: 0.00641}
    cross_entropy:
      - {dtype: float32, threads: 2, bytes: 520, bandwidth: 0.154GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 520, bandwidth: 0.224GB/s}
      - {dtype: float32, threads: 1, bytes: 520, bandwidth: 0.28GB/s}
      - {dtype: float32, threads: 1, bytes: 4104, bandwidth: 0.314GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 520, bandwidth: 0.22GB/s}
    cross_entropy_backward:
      - {dtype: bfloat16, threads: 2, bytes: 131072, bandwidth: 7.34GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 65536, bandwidth: 2.62GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 131072, bandwidth: 9.76GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 4194304, bandwidth: 9.89GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 65536, bandwidth: 3GB/s}
    embedding:
      - {dtype: bfloat16, threads: 2, bytes: 16384, bandwidth: 3.62GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 8192, bandwidth: 1.01GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 16384, bandwidth: 7.07GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 262144, bandwidth: 6.58GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 8192, bandwidth: 0.828GB/s}
    embedding_gradient:
      - {dtype: bfloat16, threads: 2, bytes: 40960, bandwidth: 1.1GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 20480, bandwidth: 0.832GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 40960, bandwidth: 1.94GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 655360, bandwidth: 2.98GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 20480, bandwidth: 0.827GB/s}
    logit_summary:
      - {dtype: bfloat16, threads: 2, bytes: 65536, bandwidth: 3.63GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 32768, bandwidth: 1.8GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 65536, bandwidth: 5.21GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 2097152, bandwidth: 1.42GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 32768, bandwidth: 2.07GB/s}
    matmul:
      - {dtype: float32, threads: 2, shape: [1, 32, 64, 64], tflops: 0.0341}
      - {dtype: float32, threads: 2, shape: [1, 32, 64, 96], tflops: 0.036}
      - {dtype: float32, threads: 2, shape: [1, 32, 64, 176], tflops: 0.0343}
      - {dtype: float32, threads: 2, shape: [1, 32, 64, 352], tflops: 0.0373}
      - {dtype: float32, threads: 2, shape: [1, 32, 64, 512], tflops: 0.0395}
      - {dtype: float32, threads: 2, shape: [1, 32, 96, 64], tflops: 0.0314}
      - {dtype: float32, threads: 2, shape: [1, 32, 176, 64], tflops: 0.0302}
      - {dtype: float32, threads: 2, shape: [1, 32, 352, 64], tflops: 0.0363}
      - {dtype: float32, threads: 2, shape: [1, 32, 512, 64], tflops: 0.000219}
      - {dtype: float32, threads: 2, shape: [1, 64, 64, 32], tflops: 0.0352}
      - {dtype: float32, threads: 2, shape: [1, 64, 176, 32], tflops: 0.0377}
      - {dtype: float32, threads: 2, shape: [1, 96, 64, 32], tflops: 0.0381}
      - {dtype: float32, threads: 2, shape: [1, 352, 64, 32], tflops: 0.0403}
      - {dtype: float32, threads: 2, shape: [1, 512, 64, 32], tflops: 0.047}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 64, 64], tflops: 0.0344}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 64, 96], tflops: 0.0378}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 64, 176], tflops: 0.0377}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 64, 352], tflops: 0.0407}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 64, 512], tflops: 0.0457}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 96, 64], tflops: 0.0278}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 176, 64], tflops: 0.0343}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 352, 64], tflops: 0.038}
      - {dtype: bfloat16, threads: 2, shape: [1, 32, 512, 64], tflops: 0.000271}
      - {dtype: bfloat16, threads: 2, shape: [1, 64, 64, 32], tflops: 0.0361}
      - {dtype: bfloat16, threads: 2, shape: [1, 64, 176, 32], tflops: 0.0425}
      - {dtype: bfloat16, threads: 2, shape: [1, 96, 64, 32], tflops: 0.0426}
      - {dtype: bfloat16, threads: 2, shape: [1, 352, 64, 32], tflops: 0.0485}
      - {dtype: bfloat16, threads: 2, shape: [1, 512, 64, 32], tflops: 0.0679}
      - {dtype: float32, threads: 1, shape: [1, 32, 64, 64], tflops: 0.0398}
      - {dtype: float32, threads: 1, shape: [1, 32, 64, 96], tflops: 0.0462}
      - {dtype: float32, threads: 1, shape: [1, 32, 64, 176], tflops: 0.0373}
      - {dtype: float32, threads: 1, shape: [1, 32, 64, 352], tflops: 0.0458}
      - {dtype: float32, threads: 1, shape: [1, 32, 64, 512], tflops: 0.0434}
      - {dtype: float32, threads: 1, shape: [1, 32, 96, 64], tflops: 0.0322}
      - {dtype: float32, threads: 1, shape: [1, 32, 176, 64], tflops: 0.0456}
      - {dtype: float32, threads: 1, shape: [1, 32, 352, 64], tflops: 0.0328}
      - {dtype: float32, threads: 1, shape: [1, 32, 512, 64], tflops: 0.0392}
      - {dtype: float32, threads: 1, shape: [1, 64, 64, 32], tflops: 0.0452}
      - {dtype: float32, threads: 1, shape: [1, 64, 176, 32], tflops: 0.0478}
      - {dtype: float32, threads: 1, shape: [1, 96, 64, 32], tflops: 0.0525}
      - {dtype: float32, threads: 1, shape: [1, 352, 64, 32], tflops: 0.0503}
      - {dtype: float32, threads: 1, shape: [1, 512, 64, 32], tflops: 0.0457}
      - {dtype: float32, threads: 1, shape: [1, 128, 128, 256], tflops: 0.00515}
      - {dtype: float32, threads: 1, shape: [1, 128, 352, 256], tflops: 0.017}
      - {dtype: float32, threads: 1, shape: [1, 192, 128, 256], tflops: 0.0839}
      - {dtype: float32, threads: 1, shape: [1, 256, 128, 128], tflops: 0.0782}
      - {dtype: float32, threads: 1, shape: [1, 256, 128, 192], tflops: 0.0855}
      - {dtype: float32, threads: 1, shape: [1, 256, 128, 352], tflops: 0.0737}
      - {dtype: float32, threads: 1, shape: [1, 256, 128, 704], tflops: 0.0847}
      - {dtype: float32, threads: 1, shape: [1, 256, 128, 2048], tflops: 0.0135}
      - {dtype: float32, threads: 1, shape: [1, 256, 192, 128], tflops: 0.0668}
      - {dtype: float32, threads: 1, shape: [1, 256, 352, 128], tflops: 0.0834}
      - {dtype: float32, threads: 1, shape: [1, 256, 704, 128], tflops: 0.0721}
      - {dtype: float32, threads: 1, shape: [1, 256, 2048, 128], tflops: 0.0146}
      - {dtype: float32, threads: 1, shape: [1, 704, 128, 256], tflops: 0.0304}
      - {dtype: float32, threads: 1, shape: [1, 2048, 128, 256], tflops: 0.0855}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 64, 64], tflops: 0.0287}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 64, 96], tflops: 0.0347}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 64, 176], tflops: 0.0307}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 64, 352], tflops: 0.0357}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 64, 512], tflops: 0.0291}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 96, 64], tflops: 0.0204}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 176, 64], tflops: 0.0344}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 352, 64], tflops: 0.0302}
      - {dtype: bfloat16, threads: 1, shape: [1, 32, 512, 64], tflops: 0.0298}
      - {dtype: bfloat16, threads: 1, shape: [1, 64, 64, 32], tflops: 0.0346}
      - {dtype: bfloat16, threads: 1, shape: [1, 64, 176, 32], tflops: 0.0387}
      - {dtype: bfloat16, threads: 1, shape: [1, 96, 64, 32], tflops: 0.0394}
      - {dtype: bfloat16, threads: 1, shape: [1, 352, 64, 32], tflops: 0.0415}
      - {dtype: bfloat16, threads: 1, shape: [1, 512, 64, 32], tflops: 0.04}
    rms_norm:
      - {dtype: float32, threads: 2, bytes: 16768, bandwidth: 10.5GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 8448, bandwidth: 2.38GB/s}
      - {dtype: float32, threads: 1, bytes: 16768, bandwidth: 15.1GB/s}
      - {dtype: float32, threads: 1, bytes: 263680, bandwidth: 24.2GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 8448, bandwidth: 2.01GB/s}
    rms_norm_backward:
      - {dtype: float32, threads: 2, bytes: 24960, bandwidth: 10.7GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 12544, bandwidth: 2.65GB/s}
      - {dtype: float32, threads: 1, bytes: 24960, bandwidth: 20GB/s}
      - {dtype: float32, threads: 1, bytes: 394752, bandwidth: 27.3GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 12544, bandwidth: 2.65GB/s}
    rms_norm_gradient:
      - {dtype: float32, threads: 2, bytes: 17024, bandwidth: 15.9GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 8832, bandwidth: 4.25GB/s}
      - {dtype: float32, threads: 1, bytes: 17024, bandwidth: 24.7GB/s}
      - {dtype: float32, threads: 1, bytes: 264192, bandwidth: 42.5GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 8832, bandwidth: 3.68GB/s}
    rotary:
      - {dtype: float32, threads: 2, bytes: 26624, bandwidth: 16.5GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 14336, bandwidth: 4.91GB/s}
      - {dtype: float32, threads: 1, bytes: 26624, bandwidth: 22.1GB/s}
      - {dtype: float32, threads: 1, bytes: 409600, bandwidth: 30.5GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 14336, bandwidth: 2.63GB/s}
    step_control:
      - {dtype: float32, threads: 2, bytes: 32, bandwidth: 0.0639GB/s}
      - {dtype: float32, threads: 1, bytes: 32, bandwidth: 0.0432GB/s}
    sum_squares:
      - {dtype: float32, threads: 2, bytes: 131080, bandwidth: 18.6GB/s}
      - {dtype: float32, threads: 2, bytes: 353544, bandwidth: 21.9GB/s}
      - {dtype: float32, threads: 1, bytes: 1048584, bandwidth: 16.5GB/s}
      - {dtype: float32, threads: 1, bytes: 1411592, bandwidth: 18.2GB/s}
      - {dtype: float32, threads: 1, bytes: 131080, bandwidth: 17.6GB/s}
      - {dtype: float32, threads: 1, bytes: 353544, bandwidth: 24.2GB/s}
    swiglu:
      - {dtype: float32, threads: 2, bytes: 67584, bandwidth: 11.9GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 33792, bandwidth: 3.93GB/s}
      - {dtype: float32, threads: 1, bytes: 67584, bandwidth: 14.6GB/s}
      - {dtype: float32, threads: 1, bytes: 1081344, bandwidth: 14.2GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 33792, bandwidth: 3.99GB/s}
    swiglu_backward:
      - {dtype: float32, threads: 2, bytes: 112640, bandwidth: 11GB/s}
      - {dtype: bfloat16, threads: 2, bytes: 56320, bandwidth: 3.97GB/s}
      - {dtype: float32, threads: 1, bytes: 112640, bandwidth: 16.8GB/s}
      - {dtype: float32, threads: 1, bytes: 1802240, bandwidth: 14GB/s}
      - {dtype: bfloat16, threads: 1, bytes: 56320, bandwidth: 4.27GB/s}
loopback: 3.84GB/s
disk: {read: 2GB/s, write: 1GB/s, latency: 5us}
library: gloo
gloo:
  call: 2.954us
  hop: 13.24us
  network_hop: 30us
  network_peer: 20us
  message_cpu: 57.07us
  efficiency: 0.9091
  nic_efficiency: 0.956
  crowding: 0.1
  copy_bandwidth: 31.76GB/s
shared_cores: 2
