# shellcheck shell=bash
# Four reshards on the CPU back end, each beside PyTorch DTensor on Gloo.
source scripts/common.sh
peers_environment
python3 tests/bench/dtensor.py build/bin/meshwright
