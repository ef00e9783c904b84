# shellcheck shell=bash
source scripts/common.sh
peers_environment
extra=$(mktemp -d)
trap 'rm -rf "$extra"' EXIT
python3 -m pip install --quiet --target "$extra" einops hjson msgpack ninja psutil py-cpuinfo pydantic
python3 -m pip install --quiet --no-deps --target "$extra" accelerate deepspeed==0.20.3
DS_ACCELERATOR=cpu OMP_NUM_THREADS=1 TORCHDYNAMO_DISABLE=1 PYTHONPATH=$extra python3 tests/interop/trainer_checkpoints.py
