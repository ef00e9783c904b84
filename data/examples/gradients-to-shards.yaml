# Four ranks' partial gradients are averaged, cast and sharded unevenly over three other ranks, in 256 KiB of scratch.
kind: reshard
shape: [1000, 512]
src: {mesh: 0-3, placements: [P(avg)], dtype: float32}
dst: {mesh: 4-6, placements: [S1], dtype: bfloat16}
max_scratch: 256KiB
