# shellcheck shell=bash
# The window's benchmark needs Qt, so it is built with the window's tests.
source scripts/common.sh
build bench_window
QT_LOGGING_RULES='*.warning=false' build/bin/bench_window
