preset: dgx-h100
name: ours
nodes: 4
device: {power: 500W}
nic: {count: 1, bandwidth: 80Gb/s}
slow_devices: [{rank: 3, slowdown: 1.2}]
degraded_links: [{link: nic, node: 1, speed: 50%}]
