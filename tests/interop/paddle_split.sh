# shellcheck shell=bash
source scripts/common.sh
source scripts/wheel.sh
peers_environment
use_wheel
PYTHONPATH+=:$(python3 -c 'import site; print(site.getsitepackages()[0])')
python_environment paddle paddlepaddle safetensors setuptools
python3 tests/interop/paddle_split.py
