# shellcheck shell=bash
source scripts/common.sh
python_environment paddle paddlepaddle safetensors setuptools
python3 tests/interop/exported_layouts.py paddle
peers_environment
titan=$(mktemp -d)
trap 'rm -rf "$titan"' EXIT
python3 -m pip install --quiet --no-deps --target "$titan" torchtitan==0.2.2
python3 -m pip install --quiet --target "$titan" tyro
PYTHONPATH=$titan python3 tests/interop/exported_layouts.py torchtitan
