# shellcheck shell=bash
# demo [FILE.safetensors]    move GPT-2's weights between two layouts: plan, simulate, run, check and compare
source scripts/common.sh
job=(gpt2-train-to-infer)
if (($#)); then
  weights=$(cd "$CALLER_DIR" && realpath -s -- "$1")
  [[ -e $weights ]] || { echo "error: $1: there is no such file" >&2; exit 2; }
  job+=("weights='${weights//\'/\'\'}'")
fi
configure
build meshwright

step() {
  printf '\n$ meshwright %s\n' "$*"
  build/bin/meshwright "$@"
}
step plan "${job[@]}" cluster=local
step run "${job[@]}" --check
step compare last --top 3
printf '\nThe program is build/bin/meshwright. Try: meshwright help examples\n'
