# shellcheck shell=bash
# meshwright.torch against PyTorch's own counts, its pipelines, DTensor and FSDP2.
source scripts/common.sh
source scripts/wheel.sh
peers_environment
use_wheel
for check in describe transfer; do
  python3 "tests/python/torch_checks/$check.py"
done
