# shellcheck shell=bash
source scripts/common.sh
peers_environment
releases=$(mktemp -d)
trap 'rm -rf "$releases"' EXIT
for release in 0.15.3 0.19.0; do
  # Its PyTorch layers run under Python 3.11 too, though later releases ask for 3.12.
  python3 -m pip install --quiet --no-deps --ignore-requires-python --target "$releases/$release" "megatron-core==$release" einops psutil
done
export OMP_NUM_THREADS=1 TORCHDYNAMO_DISABLE=1
PYTHONPATH=$releases/0.15.3 python3 tests/interop/megatron_checkpoints.py oldest
PYTHONPATH=$releases/0.19.0 python3 tests/interop/megatron_checkpoints.py
