# shellcheck shell=bash
source scripts/common.sh
peers_environment
export OMP_NUM_THREADS=1 TORCHDYNAMO_DISABLE=1
oldest=$(megatron_core 0.15.3)
newest=$(megatron_core 0.19.0)
PYTHONPATH=$oldest python3 tests/interop/megatron_checkpoints.py oldest
PYTHONPATH=$newest python3 tests/interop/megatron_checkpoints.py
