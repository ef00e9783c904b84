# Three hosts send to a fourth, which splits its NIC between them. Host 1 gives what it cannot use there to host 2.
kind: flows
cluster: {preset: ideal, nic: {bandwidth: 50GB/s}}
flows:
  - {src: 1, dst: 0, bytes: 100MB}
  - {src: 2, dst: 0, bytes: 50MB}
  - {src: 3, dst: 0, bytes: 50MB, start: 1ms}
  - {src: 1, dst: 2, bytes: 100MB}
