# Each of four ranks holds one row, and all of them want the whole tensor: one all-gather.
kind: reshard
shape: [4, 8]
dtype: float32
src: {mesh: [0, 1, 2, 3], placements: [S0]}
dst: {mesh: [0, 1, 2, 3], placements: [R]}
