# shellcheck shell=bash
# gui [JOB] [OPTION...]      build the window and open it
source scripts/common.sh
configure "${gui_packages[@]}"
build meshwright-gui
program=$PWD/build/bin/meshwright-gui
cd "$CALLER_DIR" || exit
exec "$program" "$@"
