# Written by `./dev accuracy training`, from left-out runs. model/training/uncertainty.cpp reads it.
time:
  - {"framework": "deepspeed", "generation": "ampere", "moe": false, "features": ["ZeRO stage 2 or 3", "context parallelism"], "runs": 6, "error": 0.232}
  - {"framework": "deepspeed", "generation": "ampere", "moe": false, "features": ["LoRA"], "runs": 12, "error": 0.129}
  - {"framework": "fsdp", "generation": "ampere", "moe": false, "features": ["ZeRO stage 2 or 3"], "runs": 40, "error": 0.14}
  - {"framework": "fsdp", "generation": "hopper", "moe": false, "features": ["ZeRO stage 2 or 3", "precision fp8"], "runs": 37, "error": 0.056}
  - {"framework": "megatron-core", "generation": "blackwell", "moe": false, "features": ["ZeRO stage 2 or 3", "a pipeline", "context parallelism", "offloaded activations", "precision fp8", "precision mxfp8", "precision nvfp4", "tensor parallelism"], "runs": 67, "error": 0.172}
  - {"framework": "megatron-core", "generation": "blackwell", "moe": false, "features": ["LoRA", "a pipeline", "precision fp8", "precision mxfp8"], "runs": 2, "error": 0.175}
  - {"framework": "megatron-core", "generation": "blackwell", "moe": true, "features": ["a pipeline", "context parallelism", "fp8 attention", "latent attention", "offloaded activations", "precision fp8", "precision mxfp8", "tensor parallelism"], "runs": 61, "error": 0.156}
  - {"framework": "megatron-core", "generation": "hopper", "moe": false, "features": ["ZeRO stage 2 or 3", "a pipeline", "context parallelism", "precision fp8", "tensor parallelism"], "runs": 52, "error": 0.112}
  - {"framework": "megatron-core", "generation": "hopper", "moe": false, "features": ["LoRA", "a pipeline", "precision fp8", "tensor parallelism"], "runs": 12, "error": 0.187}
  - {"framework": "megatron-core", "generation": "hopper", "moe": true, "features": ["a pipeline", "context parallelism", "latent attention", "precision fp8", "precision fp8-blockwise", "tensor parallelism"], "runs": 51, "error": 0.148}
  - {"framework": "megatron-deepspeed", "generation": "ampere", "moe": false, "features": ["a pipeline", "tensor parallelism", "unfused attention"], "runs": 68, "error": 0.187}
  - {"framework": "megatron-lm", "generation": "ampere", "moe": false, "features": ["a pipeline", "tensor parallelism", "unfused attention"], "runs": 49, "error": 0.103}
  - {"framework": "nanotron", "generation": "hopper", "moe": false, "features": ["a pipeline", "tensor parallelism"], "runs": 168, "error": 0.116}
  - {"framework": "paddle", "generation": "ampere", "moe": false, "features": ["ZeRO stage 2 or 3", "a pipeline", "tensor parallelism"], "runs": 9, "error": 0.148}
  - {"framework": "torchtitan", "generation": "ampere", "moe": false, "features": ["ZeRO stage 2 or 3"], "runs": 4, "error": 0.154}
  - {"framework": "torchtitan", "generation": "hopper", "moe": false, "features": ["ZeRO stage 2 or 3", "a pipeline", "context parallelism", "precision fp8", "tensor parallelism"], "runs": 26, "error": 0.219}
  - {"framework": "torchtitan", "generation": "hopper", "moe": true, "features": ["ZeRO stage 2 or 3", "a pipeline", "latent attention"], "runs": 3, "error": 0.275}
memory:
  - {"framework": "megatron-core", "error": 0.074, "headroom": 0.074}
  - {"framework": "nanotron", "error": 0.131, "headroom": 0.071}
  - {"framework": "torchtitan", "error": 0.21, "headroom": 0.114}
lead_share: 0.18
