# shellcheck shell=bash
# interop [NAME...]          check us against real PyTorch, transformers, PEFT and Paddle (large downloads)
source scripts/common.sh
configure
build meshwright
PATH=$PWD/build/bin:$PATH

# A check is tests/interop/NAME.py, run among the usual peers, or NAME.sh where it needs other packages.
names=("$@")
((${#names[@]})) || mapfile -t names < <(find tests/interop -maxdepth 1 \( -name '*.py' -o -name '*.sh' \) -printf '%f\n' |
  sed 's/\.[a-z]*$//' | sort -u)
failed=()
for name in "${names[@]}"; do
  echo "== $name"
  SECONDS=0
  if [[ -f tests/interop/$name.sh ]]; then
    bash -euo pipefail "tests/interop/$name.sh" || failed+=("$name")
  else
    peers_environment
    python3 "tests/interop/$name.py" || failed+=("$name")
  fi
  echo "$name took $SECONDS s"
done
((${#failed[@]} == 0)) || { echo "failed: ${failed[*]}" >&2; exit 1; }
