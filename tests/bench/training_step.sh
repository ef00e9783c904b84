# shellcheck shell=bash
# A real training step of SmolLM2-135M, and of a small MoE, on the CPU back end, beside PyTorch eager on the same cores.
source scripts/common.sh
peers_environment
python3 tests/bench/training_step.py build/bin/meshwright
python3 tests/bench/training_step.py build/bin/meshwright --model moe
