# shellcheck shell=bash
source scripts/common.sh
need_packages time
peers_environment
PATH=$PWD/build/bin:$PATH python3 tests/bench/checkpoint.py
