#!/usr/bin/env bash
# Hosts in network namespaces, joined by bridges over links that tc shapes in both directions.
# Everything lives in namespaces without names, under one process namespace. The kernel removes them all when this
# script ends, however it ends, so there is nothing to clean up.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

usage() {
  cat <<'END'
Usage: ./dev testbed [OPTION...] WORD...          runs `meshwright WORD...` once a rank, as a launcher would
       ./dev testbed [OPTION...] -- PROGRAM...    runs any program that way

  --hosts N             host0, host1, ...; 4 by default
  --rate MBIT           of each host's link, in Mbit/s each way; 400 by default
  --ranks-per-host N    1 by default; a host's ranks talk over its unshaped loopback
  --hosts-per-switch N  two levels: so many hosts share a switch, and a spine joins the switches
  --uplink MBIT         of each switch's link to the spine; half of --rate by default
  --slow-host N         halves that host's link
  --slow-rank N         stops that rank for five sixths of the time

The exit status is rank 0's, or 77 where namespaces or shaping are not allowed.
END
}

refuse() {
  echo "testbed: $2" >&2
  exit "$1"
}

# number OPTION VALUE LEAST MOST
number() {
  if [[ ! $2 =~ ^(0|[1-9][0-9]{0,6})$ ]] || (($2 < $3 || $2 > $4)); then
    refuse 2 "$1 takes a whole number from $3 to $4, not '$2'"
  fi
}

read_options() {
  hosts=4 rate=400 ranks_per_host=1 hosts_per_switch='' uplink='' slow_host='' slow_rank=''
  while [[ ${1-} == -* && $1 != -- ]]; do
    case $1 in
      -h | --help) usage && exit ;;
      --hosts) hosts=${2-} ;;
      --rate) rate=${2-} ;;
      --ranks-per-host) ranks_per_host=${2-} ;;
      --hosts-per-switch) hosts_per_switch=${2:-none} ;;
      --uplink) uplink=${2:-none} ;;
      --slow-host) slow_host=${2:-none} ;;
      --slow-rank) slow_rank=${2:-none} ;;
      *) refuse 2 "there is no option $1; see --help" ;;
    esac
    shift 2 || refuse 2 "$1 needs a value"
  done
  number --hosts "$hosts" 2 64
  number --rate "$rate" 2 100000
  number --ranks-per-host "$ranks_per_host" 1 16
  [[ -z $uplink || -n $hosts_per_switch ]] || refuse 2 "--uplink needs --hosts-per-switch"
  number --hosts-per-switch "${hosts_per_switch:=$hosts}" 1 "$hosts"
  number --uplink "${uplink:=$((rate / 2))}" 1 100000
  number --slow-host "${slow_host:-0}" 0 $((hosts - 1))
  number --slow-rank "${slow_rank:-0}" 0 $((hosts * ranks_per_host - 1))
  [[ -n ${1-} && $* != -- ]] || { usage >&2 && exit 2; }
  if [[ $1 == -- ]]; then program=("${@:2}"); else program=(meshwright "$@"); fi
  command -v "${program[0]}" >/dev/null || refuse 2 "there is no program ${program[0]}"
}

enter_namespaces() {
  local isolate=(unshare --net --pid --fork --kill-child --mount-proc) cause
  command -v tc >/dev/null || refuse 77 "it needs ip and tc, from the package iproute2"
  "${isolate[@]}" true 2>/dev/null || isolate+=(--map-root-user)
  cause=$("${isolate[@]}" bash -ec 'ip link add name b type bridge; ip link add name v type veth peer name w
      tc qdisc add dev v root tbf rate 1mbit burst 4kb limit 4kb' 2>&1) ||
    refuse 77 "it needs the privilege to make network namespaces and shape links: be root, or allow user namespaces ($cause)"
  # unshare ignores SIGINT and SIGTERM while it waits, and SIGKILL to this script must reach it too.
  trap 'kill -KILL $!; wait $! 2>/dev/null; exit 130' INT TERM HUP
  setpriv --pdeathsig KILL "${isolate[@]}" bash "$0" --inside "$@" <&0 &
  wait $!
}

# shape DEVICE MBIT prints the command that limits what the device sends.
shape() { echo "qdisc add dev $1 root tbf rate ${2}mbit burst 128kb latency 50ms"; }

add_switch() {
  ip link add name "switch$1" up type bridge
  ((hosts_per_switch < hosts)) || return 0
  (($1 > 0)) || ip link add name spine up type bridge
  ip link add name "up$1" master "switch$1" up type veth peer name "down$1"
  ip link set dev "down$1" master spine up
  { shape "up$1" "$uplink" && shape "down$1" "$uplink"; } | tc -batch -
}

add_host() {
  local speed=$rate
  [[ $1 != "$slow_host" ]] || speed=$((rate / 2))
  unshare --net --uts sleep infinity &
  holders+=($!)
  until [[ $(<"/proc/$!/comm") == sleep ]]; do sleep 0.01; done
  ip link add name "port$1" master "switch$(($1 / hosts_per_switch))" up type veth peer name eth0 netns $!
  shape "port$1" "$speed" | tc -batch -
  nsenter --target $! --net --uts bash -ec "hostname host$1; ip address add 10.77.0.$(($1 + 1))/24 dev eth0
      ip link set dev lo up; ip link set dev eth0 up; tc $(shape eth0 "$speed")"
}

# The slowed rank gets a process group of its own, since it may work in a child.
start_rank() {
  [[ $1 != "$slow_rank" ]] || set -m
  RANK=$1 LOCAL_RANK=$(($1 % ranks_per_host)) \
    nsenter --target "${holders[$1 / ranks_per_host]}" --net --uts "${program[@]}" <&0 &
  ranks+=($!)
  set +m
}

throttle() {
  local never
  exec {never}<> <(:)
  while kill -STOP -- "-$1" 2>/dev/null; do
    read -rt 0.01 -u "$never" || kill -CONT -- "-$1" 2>/dev/null || return 0
    read -rt 0.002 -u "$never" || true
  done
}

run_inside() {
  local holders=() ranks=() host rank status=0
  for ((host = 0; host < hosts; host++)); do
    ((host % hosts_per_switch > 0)) || add_switch $((host / hosts_per_switch))
    add_host "$host"
  done
  export WORLD_SIZE=$((hosts * ranks_per_host)) LOCAL_WORLD_SIZE=$ranks_per_host
  export MASTER_ADDR=10.77.0.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=eth0
  # Each rank takes its host for a machine of its own, and threads that spin for shared cores waste most of them.
  export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$(($(nproc) > WORLD_SIZE ? $(nproc) / WORLD_SIZE : 1))}
  start_rank 0
  for ((rank = 1; rank < WORLD_SIZE; rank++)); do start_rank "$rank" </dev/null; done
  if [[ -n $slow_rank ]]; then throttle "${ranks[slow_rank]}" & fi
  wait "${ranks[0]}" || status=$?
  ((status != 0)) || wait "${ranks[@]:1}" || true
  return "$status"
}

if [[ ${1-} == --inside && $$ == 1 ]]; then
  read_options "${@:2}"
  run_inside
else
  read_options "$@"
  enter_namespaces "$@"
fi
