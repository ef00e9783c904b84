time:
  - {framework: megatron-core, generation: hopper, moe: false, runs: 1, error: 0.15}
memory:
  - {framework: megatron-core, error: 0.1, headroom: 0.05}
lead_share: 0.25
