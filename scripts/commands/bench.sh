# shellcheck shell=bash
# bench [NAME...]            print the performance figures, each beside its peer or limit
source scripts/common.sh
configure "${gui_packages[@]}"

# A benchmark is a program (NAME.cpp) or, where it runs a peer beside us, a script (NAME.sh).
names=("$@")
((${#names[@]})) || mapfile -t names < <(find tests/bench -maxdepth 1 \( -name '*.cpp' -o -name '*.sh' \) -printf '%f\n' |
  sed 's/\.[a-z]*$//' | sort -u)
build meshwright
for name in "${names[@]}"; do
  echo "== $name"
  if [[ -f tests/bench/$name.sh ]]; then
    bash -euo pipefail "tests/bench/$name.sh"
  else
    build "bench_$name"
    "build/bin/bench_$name" --benchmark_counters_tabular=true
  fi
done
