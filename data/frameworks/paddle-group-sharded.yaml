# PaddlePaddle's group_sharded_parallel, at the levels os_g and p_g_os. It runs os as os_g.
preset: paddle
name: paddle-group-sharded
behaviour: paddle-group-sharded
supports:
  zero: [2, 3]
  pipeline_zero: []
