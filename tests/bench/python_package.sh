# shellcheck shell=bash
# The Python package: a sweep, and live tensors beside DTensor in one process group.
source scripts/common.sh
source scripts/wheel.sh
peers_environment
use_wheel
python3 tests/python/torch_checks/speed.py
