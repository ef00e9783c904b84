# shellcheck shell=bash
source scripts/common.sh
python_environment paddle paddlepaddle safetensors setuptools
python3 tests/interop/paddle_training.py
