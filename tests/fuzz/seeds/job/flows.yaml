{cluster: ideal, flows: [{src: 0, dst: 1, bytes: 1MB, start: 1us}, {src: 2, dst: 1, bytes: 64}]}
