# shellcheck shell=bash
source scripts/common.sh
frameworks_environment
python3 tests/interop/exported_training.py
