# shellcheck shell=bash
# An uneven all-to-all of raw flows, beside SimGrid's max-min model.
source scripts/common.sh
need_packages libsimgrid-dev python3
g++ -O2 -std=c++20 tests/bench/peers/simgrid_flows.cpp -lsimgrid -o build/simgrid_flows
python3 tests/bench/simgrid.py build/bin/meshwright build/simgrid_flows
