# Written by `./dev accuracy`: hopper.yaml fitted to aws-p5 of data/measurements.
preset: hopper
network_hop_ll: 14.07us
network_hop: 13.48us
nic_efficiency_ll: 0.2039
tuner_network_ll: 22.5GB/s
tuner_hop: 2us
