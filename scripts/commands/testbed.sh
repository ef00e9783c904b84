# shellcheck shell=bash
# testbed [OPTION...] WORD.. run a meshwright command on hosts in network namespaces, over slow links; see --help
source scripts/common.sh
if [[ ! ${1:---help} =~ ^(-h|--help)$ ]]; then
  configure iproute2
  build meshwright
fi

root=$PWD
cd "$CALLER_DIR" || exit
PATH=$root/build/bin:$PATH exec bash "$root/scripts/testbed.sh" "$@"
