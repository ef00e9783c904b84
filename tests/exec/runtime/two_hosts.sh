#!/bin/bash
# two_hosts.sh keep|cut MESHWRIGHT ARGUMENT...
# Runs ranks 0 and 1 on "alpha" and rank 2 on "beta": two sets of namespaces with one cable between them, and clocks
# that are a day apart. With `cut`, the cable is pulled after 200 MB, well into the steps. The status is rank 0's, and
# the last line of standard error has each rank's. Everything ends with this script's process namespace.
set -euo pipefail

if [[ ${1-} != inside ]]; then
  exec unshare --map-root-user --net --uts --pid --fork --kill-child --mount-proc bash "$0" inside "$@"
fi
cable=$2
shift 2
PATH=$PATH:/usr/sbin:/sbin

unshare --net --uts sleep infinity &
beta=$!
until [[ $(cat "/proc/$beta/comm") == sleep ]]; do sleep 0.01; done
on_beta() { nsenter --target "$beta" --net --uts "$@"; }

hostname alpha
on_beta hostname beta
# Alpha's first interface leads nowhere, like a server's link to its management controller.
ip link add name aside type veth peer name stub
ip address add 10.78.0.1/24 dev aside
ip link add name near type veth peer name far netns "$beta"
ip address add 10.77.0.1/24 dev near
on_beta ip address add 10.77.0.2/24 dev far
for device in lo aside stub near; do ip link set dev "$device" up; done
for device in lo far; do on_beta ip link set dev "$device" up; done

export WORLD_SIZE=3
RANK=0 "$@" &
ranks=($!)
RANK=1 "$@" &
ranks+=($!)
RANK=2 on_beta unshare --time --fork --monotonic 86400 "$@" &
ranks+=($!)

if [[ $cable == cut ]]; then
  until awk '$1 == "near:" { exit $2 < 2e8 }' /proc/net/dev; do sleep 0.05; done
  on_beta ip link set dev far down
fi

statuses=()
for process in "${ranks[@]}"; do
  status=0
  wait "$process" || status=$?
  statuses+=("$status")
done
echo "statuses: ${statuses[*]}" >&2
exit "${statuses[0]}"
