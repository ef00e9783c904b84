preset: megatron-core
name: ours
release: 2026-08
allocator: expandable
microbatch_overhead: 1s
