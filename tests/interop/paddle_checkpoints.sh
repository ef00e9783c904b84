# shellcheck shell=bash
source scripts/common.sh
python_environment paddle paddlepaddle safetensors setuptools
python3 tests/interop/paddle_checkpoints.py
python_environment paddle-3.0 paddlepaddle==3.0.0 setuptools
python3 tests/interop/paddle_checkpoints.py
