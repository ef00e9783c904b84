# Megatron Core with Transformer Engine and the distributed optimiser, as NeMo's recipes run it.
name: megatron-core
validated: true
split: even
vocabulary_multiple: 128
gradient_norm: true
overlap_tensor: true
scatter_pipeline: false
recompute_whole: true
logit_bytes: 2
logit_traffic: 8
fragmentation: 0.04
context_bytes: 1.5GiB
communicator_bytes: 300MiB
