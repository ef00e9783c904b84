{shape: [5, 6], dtype: bf16, src: {mesh: 2x2, placements: [S0, P]}, dst: {mesh: [3, 1], placements: ["Shard(1, split_factor=2)"], split: balanced}, strategy: direct, max_scratch: 1KiB}
