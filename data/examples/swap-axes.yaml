# Rows and columns change mesh axes. Ranks 1 and 2 swap their shards and the others keep theirs.
kind: reshard
shape: [4096, 4096]
dtype: float32
mesh: 2x2
src: [S0, S1]
dst: [S1, S0]
