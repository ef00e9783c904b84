#!/usr/bin/env bash
# Checks meshwright's CUDA back end on this machine's GPUs, within nine minutes whatever hangs.
# Usage: ./run.sh [FOLDER]. The report and the figures go into the folder, gpu-check-results by default.
# It needs the driver, NCCL and cuBLAS: in LD_LIBRARY_PATH, else from pip for $PYTHON (python3), else the system's.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:-gpu-check-results}" && results=$(cd "${1:-gpu-check-results}" && pwd) || exit 2
report=$results/report.txt
scratch=$(mktemp -d)
python=${PYTHON:-python3}
deadline=$((SECONDS + 520))
stand_in=false slowness=1
[[ -e $here/lib/libcuda_stand_in.so ]] && stand_in=true slowness=2
unset MESHWRIGHT_BACKEND_PATH
export NCCL_DEBUG=${NCCL_DEBUG:-WARN}
failed=()
running=

say() { printf '%s\n' "$@" | tee -a "$report"; }
end_running() { [[ -z $running ]] || kill -KILL -- "-$running" 2>/dev/null; }
trap 'end_running; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM HUP

# Leaves a command's output in $output, and returns its status or 124. It runs in a process group of its own and is
# never waited for, since a process that is stuck in the driver may outlast SIGKILL.
bounded() {
  local until=$((SECONDS + $1)) status=124
  ((until < deadline)) || until=$deadline
  output=$(mktemp -p "$scratch")
  set -m
  { "${@:2}"; echo $? >"$output.status"; } </dev/null >"$output" 2>&1 &
  running=$!
  set +m
  disown
  while [[ ! -s $output.status ]] && ((SECONDS < until)); do sleep 0.1; done
  [[ -s $output.status ]] && status=$(<"$output.status")
  end_running
  running=
  return "$status"
}

# step NAME SECONDS COMMAND...
step() {
  local name=$1 began=$SECONDS status
  say "" "== $name"
  if ((SECONDS >= deadline)); then
    failed+=("$name: not run, as the time was up")
    return 1
  fi
  bounded $(($2 * slowness)) "${@:3}"
  status=$?
  tail -n 300 "$output" | tee -a "$report"
  ((status != 0)) || return 0
  if ((status != 124)); then
    failed+=("$name: exit status $status")
  elif ((SECONDS >= deadline)); then
    failed+=("$name: killed after $((SECONDS - began)) s, as the time was up")
  else
    failed+=("$name: HUNG, and was killed after $((SECONDS - began)) s")
  fi
  say "${failed[-1]}"
  return 1
}

# The folder's libraries are for its own programs only: PyTorch brings other versions of some.
find_libraries() {
  local path=${LD_LIBRARY_PATH:-} folder
  local ask='import glob, sys; print(*(f for p in sys.path for f in glob.glob(glob.escape(p) + "/nvidia/*/lib")), sep="\n")'
  if bounded 15 "$python" -c "$ask"; then
    while read -r folder; do
      if compgen -G "$folder/libnccl.so*" >/dev/null || compgen -G "$folder/libcublas.so*" >/dev/null; then
        say "From pip: $folder"
        path=${path:+$path:}$folder
      fi
    done <"$output"
  fi
  ours=(env "LD_LIBRARY_PATH=${path:+$path:}$here/lib")
  on_cuda=("${ours[@]}" "MESHWRIGHT_BACKEND_PATH=$here/lib/meshwright/libmeshwright_cuda.so")
  meshwright=("${ours[@]}" "$here/bin/meshwright")
  bounded 10 "${ours[@]}" ldd "$here/lib/meshwright/libmeshwright_cuda.so"
  grep -o 'libnccl.*' "$output" | tee -a "$report"
}

conformance() { step "$1" "$2" "${on_cuda[@]}" "$here/bin/test_exec_conformance" --gtest_brief=1 "--gtest_filter=$3"; }

one_process() {
  if $stand_in; then
    step "kernel benchmarks, whose figures mean nothing here" 60 "${on_cuda[@]}" "$here/bin/gpu_speed" 1 --no-targets
  else
    step "kernel benchmarks" 50 "${on_cuda[@]}" "$here/bin/gpu_speed"
  fi
  conformance "kernels, copies and streams" 80 '-Ranks.*:Large.*'
  if ! $stand_in || [[ -n ${GPU_CHECK_LARGE:-} ]]; then
    CONFORMANCE_LARGE=1 conformance "a tensor of more than 2^31 elements" "$($stand_in && echo 100 || echo 30)" 'Large.*'
  fi
}

beside_pytorch() {
  if ((SECONDS < deadline)) && ! bounded 15 "$python" -c 'import importlib.util as u; raise SystemExit(u.find_spec("torch") is None)'; then
    say "" "== PyTorch is left out: $python has none. PYTHON names another."
    return
  fi
  local device=cuda part
  $stand_in && device=cpu
  for part in kernels llama moe; do
    step "beside PyTorch on $device: $part" 60 \
      "$python" -B "$here/beside_pytorch.py" "$part" "$device" "$results" "${meshwright[@]}"
  done
}

job() { step "$1" 45 "${meshwright[@]}" run "${@:2}" --backend cuda --check --no-store --timeout $((30 * slowness)); }

tiny=(kind=train data.steps=3 batch.micro=2 batch.seq=16 --compute real
  'model={model_type: llama, hidden_size: 64, intermediate_size: 96, num_hidden_layers: 4, num_attention_heads: 4,
          num_key_value_heads: 2, vocab_size: 200}')

all_gpus() {
  local largest=256MiB op
  $stand_in && largest=4KiB
  for op in all_reduce all_to_all; do
    job "$op on all $gpus GPUs, to set beside nccl-tests" "op=$op" "ranks=$gpus" "bytes={from: 8, to: $largest, factor: 8}"
  done
  job "a reshard on all $gpus GPUs" 'shape=[1001,515]' dtype=bfloat16 "mesh=$gpus" src=S0 dst=S1
  job "training on all $gpus GPUs" "${tiny[@]}" precision=bf16 "batch.global=$((2 * gpus))" "parallel={dp: $gpus, zero: 1}"
}

# With too few GPUs, these ranks share them.
few_ranks() {
  job "all-gather on 2 ranks" 'shape=[1000,333]' mesh=2 src=S0 dst=R
  job "training, tensor x pipeline" "${tiny[@]}" batch.global=8 precision=fp32 \
    'parallel={tp: 2, pp: 2, sequence_parallel: true}'
  job "training, sharded and offloaded" "${tiny[@]}" batch.global=8 precision=bf16 \
    'parallel={dp: 2, zero: 3, offload: true}'
  job "uneven all-to-all on 3 ranks" 'shape=[1001,515]' dtype=bfloat16 mesh=3 src=S0 dst=S1 strategy=collectives
  job "partial sums on a 2x2 mesh" 'shape=[512,384]' mesh=2x2 src=P,S0 dst=S1,R strategy=collectives
  job "direct, between meshes, in pieces" 'shape=[64,300,70]' dtype=int8 strategy=direct max_scratch=64KiB \
    'src={mesh: [0,1,2], placements: [S1]}' 'dst={mesh: [3,0], placements: [S2]}'
  conformance "collectives of every type" 80 'Ranks.*:-Ranks.APeer*'
  CONFORMANCE_TIMEOUT=$($stand_in && echo 3 || echo 6) conformance "ranks that leave" 70 'Ranks.APeer*'
}

conclude() {
  $stand_in && say "" "This folder holds the stand-in: nothing ran on a GPU."
  say "" "It took $SECONDS s. The report is $report."
  ((${#failed[@]} == 0)) || { say "${failed[@]/#/FAILED: }"; exit "$1"; }
  say "All checks passed."
  exit 0
}

: >"$report"
say "$(date -u)"
find_libraries
step "version" 10 "${meshwright[@]}" --version || conclude 3
if command -v nvidia-smi >/dev/null; then step "driver" 10 nvidia-smi --query-gpu=name,driver_version --format=csv; fi
step "devices" 30 "${meshwright[@]}" devices
gpus=$(grep -oE '\bcuda:[0-9]+' "$output" | sort -u | wc -l)
# Without a usable GPU every step would fail for the same cause.
step "one GPU works" 30 "${meshwright[@]}" run 'shape=[4]' mesh=1 src=R dst=R --backend cuda --no-store || conclude 3
one_process
beside_pytorch
((gpus < 2)) || all_gpus
few_ranks
conclude 1
