# PyTorch's fully sharded data parallelism, as torchtitan and LLM Foundry run it.
name: fsdp
validated: true
split: slots
vocabulary_multiple: 1
fp32_gradients: false
gradient_norm: true
regather: false
logit_traffic: 8
fragmentation: 0.03
context_bytes: 1GiB
communicator_bytes: 300MiB
