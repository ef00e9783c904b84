# Shard to replicate: four ranks each hold one row, and all end with the whole tensor. One all-gather does it.
kind: reshard
shape: [4, 8]
dtype: float32
src: {mesh: [0, 1, 2, 3], placements: [S0]}
dst: {mesh: [0, 1, 2, 3], placements: [R]}
