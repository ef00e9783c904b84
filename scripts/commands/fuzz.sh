# shellcheck shell=bash
# fuzz [SECONDS] [TARGET...] fuzz each reader of files under the sanitizers, for 60 seconds by default
source scripts/common.sh
need_packages "${build_packages[@]}" clang-16 libclang-rt-16-dev

seconds=60
if [[ ${1:-} =~ ^[0-9]+$ ]]; then
  seconds=$1
  shift
fi
mkdir -p build-fuzz
flags="-gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
cmake -S . -B build-fuzz -G Ninja -DCMAKE_C_COMPILER=clang-16 -DCMAKE_CXX_COMPILER=clang++-16 -DCMAKE_CXX_FLAGS="$flags" \
  -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=mold -DMESHWRIGHT_FUZZ=ON -DMESHWRIGHT_PROGRAMS=OFF -DMESHWRIGHT_GUI=OFF \
  >build-fuzz/configure.log 2>&1 || { cat build-fuzz/configure.log >&2; exit 1; }
cmake --build build-fuzz -j "$JOBS" --target fuzzer >&2

targets=("$@")
((${#targets[@]})) || mapfile -t targets < <(build-fuzz/bin/fuzzer)
status=0
for target in "${targets[@]}"; do
  # The corpus is kept, so each run goes on from the last.
  work=build-fuzz/runs/$target
  mkdir -p "$work/corpus"
  if FUZZ_TARGET=$target FUZZ_CORPUS=$work/corpus build-fuzz/bin/fuzzer "$work/corpus" -artifact_prefix="$work/" \
    -max_total_time="$seconds" -timeout=60 -rss_limit_mb=4096 </dev/null >"$work/log" 2>&1; then
    printf '%-16s no findings in %s\n' "$target" "$(sed -n 's/^#\([0-9]*\).DONE *cov: \([0-9]*\).*/\1 runs, reaching \2 edges/p' "$work/log")"
  else
    printf '%-16s FINDING: see %s; once it is fixed, keep the input in tests/fuzz/findings/%s\n' "$target" "$work/log" "$target"
    status=1
  fi
done
exit $status
