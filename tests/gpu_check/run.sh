#!/usr/bin/env bash
# Checks meshwright's CUDA back end on this machine's GPUs, and writes all that it prints to a report too.
# Usage: ./run.sh [REPORT]. It needs the driver, libnccl.so.2 and cuBLAS, whose folders LD_LIBRARY_PATH may name.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
report=${1:-gpu-check-report.txt}
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$here/lib
unset MESHWRIGHT_BACKEND_PATH
on_cuda=(env "MESHWRIGHT_BACKEND_PATH=$here/lib/meshwright/libmeshwright_cuda.so")
export NCCL_DEBUG=${NCCL_DEBUG:-WARN}
failed=()

step() {
  local name=$1
  shift
  printf '\n== %s\n' "$name"
  timeout --kill-after=10 1800 "$@" || failed+=("$name")
}

job() {
  step "$1" "$here/bin/meshwright" run "${@:2}" --backend cuda --check --no-store --timeout 120
}

reshards() {
  job "all-gather on 2 ranks" 'shape=[1000,333]' mesh=2 src=S0 dst=R
  job "uneven all-to-all on 3 ranks" 'shape=[1001,515]' dtype=bfloat16 mesh=3 src=S0 dst=S1 strategy=collectives
  job "partial sums on a 2x2 mesh" 'shape=[512,384]' mesh=2x2 src=P,S0 dst=S1,R strategy=collectives
  job "direct, between meshes, in pieces" 'shape=[64,300,70]' dtype=int8 strategy=direct max_scratch=64KiB \
    'src={mesh: [0,1,2], placements: [S1]}' 'dst={mesh: [3,0], placements: [S2]}'
  job "all-reduce on 4 ranks" op=all_reduce bytes=4MiB ranks=4
}

training() {
  local common=(kind=train 'batch={global: 8, micro: 2, seq: 16}' data.steps=3 --compute real
    'model={model_type: llama, hidden_size: 64, intermediate_size: 96, num_hidden_layers: 4, num_attention_heads: 4,
            num_key_value_heads: 2, vocab_size: 200}')
  job "training, tensor x pipeline" "${common[@]}" precision=fp32 'parallel={tp: 2, pp: 2, sequence_parallel: true}'
  job "training, sharded and offloaded" "${common[@]}" precision=bf16 'parallel={dp: 2, zero: 3, offload: true}'
}

main() {
  local stand_in=false
  [[ -e $here/lib/libcuda_stand_in.so ]] && stand_in=true
  date -u
  "$here/bin/meshwright" --version || return 3
  if command -v nvidia-smi >/dev/null; then nvidia-smi --query-gpu=name,driver_version --format=csv; fi
  "$here/bin/meshwright" devices
  # Without a usable GPU every step would fail for the same cause.
  "$here/bin/meshwright" run 'shape=[4]' mesh=1 src=R dst=R --backend cuda --no-store >/dev/null || return 3

  $stand_in || export CONFORMANCE_TIMEOUT=30
  step "kernels, copies, streams and collectives" "${on_cuda[@]}" "$here/bin/test_exec_conformance" --gtest_brief=1
  reshards
  training
  if $stand_in; then
    # shellcheck disable=SC2016  # the inner shell expands it
    step "kernel benchmarks, whose figures mean nothing here" "${on_cuda[@]}" \
      bash -c '"$0" 1; (($? <= 1))' "$here/bin/gpu_speed"
    printf '\nThis folder holds the stand-in: nothing ran on a GPU.\n'
  else
    step "kernel benchmarks" "${on_cuda[@]}" "$here/bin/gpu_speed"
  fi
  ((${#failed[@]} == 0)) || { printf '\nFAILED: %s' "${failed[@]}"; echo; return 1; }
  printf '\nAll checks passed.\n'
}

main 2>&1 | tee "$report"
