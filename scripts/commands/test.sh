# shellcheck shell=bash
# test [CTEST_OPTION...]     build everything and run every test
source scripts/common.sh
configure "${gui_packages[@]}" "${test_packages[@]}"
build all
ctest --test-dir build -j "$JOBS" --output-on-failure "$@"
