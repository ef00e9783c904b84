# shellcheck shell=bash
# test [--sanitize[=LIST]] [CTEST_OPTION...]   build everything and run every test
source scripts/common.sh

if [[ ${1:-} != --sanitize* ]]; then
  configure "${gui_packages[@]}" "${test_packages[@]}"
  build all
  ctest --test-dir build -j "$JOBS" --output-on-failure "$@"
  (($#)) || exec ./dev python
  exit
fi

# The thread sanitizer cannot share a build with the address sanitizer.
sanitizers=("address,undefined" thread)
[[ $1 == --sanitize=* ]] && sanitizers=("${1#*=}")
shift
need_packages "${build_packages[@]}" "${gui_packages[@]}" "${test_packages[@]}"
export UBSAN_OPTIONS=print_stacktrace=1 ASAN_OPTIONS=allocator_may_return_null=1
export QT_NO_GLIB=1  # GLib hides its locks from the thread sanitizer, as Qt does
export TSAN_OPTIONS="allocator_may_return_null=1 die_after_fork=0 suppressions='$PWD/tests/thread_sanitizer.supp'"
for sanitizer in "${sanitizers[@]}"; do
  folder=build/sanitize-${sanitizer/,/-}
  cmake --preset default -B "$folder" -DMESHWRIGHT_SANITIZE="$sanitizer" -DMESHWRIGHT_CUDA=OFF \
    -DMESHWRIGHT_WERROR=OFF -DCMAKE_CXX_FLAGS_RELEASE='-Og -g1' >/dev/null
  cmake --build "$folder" -j "$JOBS" >&2
  ctest --test-dir "$folder" -j "$JOBS" --output-on-failure --label-exclude docs "$@"
done
