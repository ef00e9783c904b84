# Written by `./dev accuracy`: hopper.yaml fitted to aws-p5 of data/measurements.
preset: hopper
network_hop_ll: 13.02us
network_hop: 28.89us
nic_efficiency_ll: 0.1872
nic_efficiency: 1
tuner_network_ll: 22.5GB/s
tuner_hop: 2us
