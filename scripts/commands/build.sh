# shellcheck shell=bash
# build [TARGET...]          build the command line, or the named targets
source scripts/common.sh
configure
build "${@:-meshwright}"
