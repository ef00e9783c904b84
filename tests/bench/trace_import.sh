# shellcheck shell=bash
# Importing a profiler trace of 1 GB, beside HolisticTraceAnalysis loading it. That needs about 8 GB of memory.
source scripts/common.sh
python_environment trace-analysis HolisticTraceAnalysis psutil
python3 tests/bench/trace_import.py build/bin/meshwright
