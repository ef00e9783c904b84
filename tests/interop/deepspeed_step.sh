# shellcheck shell=bash
source scripts/common.sh
frameworks_environment
OMP_NUM_THREADS=1 TORCHDYNAMO_DISABLE=1 python3 tests/interop/deepspeed_step.py
