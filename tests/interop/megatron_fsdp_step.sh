# shellcheck shell=bash
source scripts/common.sh
peers_environment
release=$(megatron_core 0.19.0)
PYTHONPATH=$release/megatron/core/distributed/fsdp/src python3 tests/interop/megatron_fsdp_step.py
