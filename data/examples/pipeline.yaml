# A pipeline schedule alone, from given times. Try schedule=zb-h1, schedule=zb-v, or schedule=auto max_activations=8.
kind: pipeline
stages: 4
microbatches: 8
schedule: 1f1b
times: {forward: 18ms, backward_input: 18ms, backward_weight: 14ms, transfer: 0.5ms}
