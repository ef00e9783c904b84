# shellcheck shell=bash
source scripts/common.sh
status=0
check() { python3 tests/interop/exported_layouts.py "$@" || status=1; }

# Checks a target with the given packages laid over the environment.
check_with() {
  local folder
  folder=$(python_overlay "$@")
  PYTHONPATH=$folder check "$1"
}

python_environment paddle paddlepaddle safetensors setuptools
check paddle
frameworks_environment
check deepspeed
check torchtitan-0.3
check_with torchtitan torchtitan==0.2.2
check_with torchtitan-0.4 torchtitan==0.4.0 spmd_types==0.3.1 attn-gym==0.0.17 torch_remat==0.2.2
if [[ -n ${MEGATRON_LM:-} ]]; then
  PYTHONPATH=$(realpath "$MEGATRON_LM") check megatron
else
  echo "skipped Megatron-LM, whose parser is not in its wheel: set MEGATRON_LM to a checkout"
fi
exit "$status"
