{stages: 2, microbatches: 2, schedule: zb-h1, times: {forward: 2ms, backward_input: 2ms, backward_weight: 1ms, transfer: 1ms}}
