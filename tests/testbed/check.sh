#!/usr/bin/env bash
# check.sh BIN: the test bed, and the commands on it, work. Nothing here depends on how long anything takes.
set -euo pipefail
PATH=$1:$PATH:/usr/sbin:/sbin
XDG_DATA_HOME=$(mktemp -d)
export XDG_DATA_HOME MESHWRIGHT_DB=$XDG_DATA_HOME/runs.db
trap 'rm -rf "$XDG_DATA_HOME"' EXIT

bed() { bash scripts/testbed.sh --rate 4000 "$@"; }
# expect TEXT COMMAND...
expect() {
  local output
  if ! output=$("${@:2}" 2>&1) || [[ $output != *"$1"* ]]; then
    printf 'Expected "%s" from %s:\n%s\n' "$1" "${*:2}" "$output"
    exit 1
  fi
}
status_of() { "$@" && echo "status 0" || echo "status $?"; }

expect "status 2" status_of bed --hosts 1 devices
expect "status 2" status_of bed --slow-host 4 devices
# Where namespaces are not allowed, this gives the reason and the status of a skipped test.
bed --hosts 2 -- true
expect "status 7" status_of bed --hosts 2 -- bash -c 'exit 7'

# shellcheck disable=SC2016  # for the ranks to expand
describe='echo "$RANK on $HOSTNAME $(tc qdisc show dev eth0 | grep -o "rate [^ ]*")"'
expect "3 on host1 rate 2Gbit" bed --hosts 2 --ranks-per-host 2 --slow-host 1 -- bash -c "$describe"

# Parts that are large, uneven and longer than a slice take the paths that only hosts apart use.
for op in all_reduce all_gather reduce_scatter all_to_all; do
  expect "Check passed" bed --hosts 3 run "op=$op" ranks=3 bytes=7000004 --check --iters 1 --backend cpu
done
expect "Check passed" bed --hosts-per-switch 2 run 'shape=[301,999]' mesh=4 'src=P(avg)' dst=R strategy=collectives \
  --check --iters 1 --backend cpu

expect "uncalibrated" bed --hosts 2 regress standard bytes=64KiB tolerance=100000% --iters 1 --backend cpu
expect "2 hosts of 2 ranks" bed --hosts 2 --ranks-per-host 2 calibrate --seconds 1 --iters 1 --backend cpu
expect "NIC" meshwright sim kind=links bytes=1MiB ranks=4 cluster=local
# Without the launcher, the same ranks are on one host again.
expect "4 ranks on local," meshwright run op=all_reduce bytes=64 ranks=4 --backend cpu
expect '"ranks_per_node":1048576' meshwright runs show last --json
expect "Check passed" meshwright run tiny-training parallel.dp=1 parallel.tp=1 parallel.sequence_parallel=false --check --backend cpu
expect "kernel rates of run" meshwright calibrate last -o "$XDG_DATA_HOME/learnt.yaml"
expect "attention_backward" cat "$XDG_DATA_HOME/learnt.yaml"

# However it ends, no process is left, and so no namespace. The ranks hold this lock for as long as they live.
lock=$XDG_DATA_HOME/lock
for signal in TERM KILL; do
  bash scripts/testbed.sh --hosts 2 --slow-rank 1 -- flock --shared "$lock" sleep 600 &
  while flock --nonblock "$lock" true; do sleep 0.05; done
  kill "-$signal" $!
  wait $! 2>/dev/null || true
  expect "free" flock --timeout 60 "$lock" echo free
done
echo "The test bed works."
