#!/usr/bin/env bash
# Installs a build, moves the result, and uses the program and the library from there.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
source_folder=$PWD

cmake --install "$1" --prefix "$work/first" >/dev/null
prefix="$work/moved é"
mv "$work/first" "$prefix"
cd "$work"
XDG_DATA_HOME=$work "$prefix/bin/meshwright" run all-gather --backend cpu --check --json | grep '"check": *"passed"'
grep -q 'regress' "$prefix/share/man/man1/meshwright.1"

# shellcheck disable=SC1091  # the build writes it
source "$prefix/share/bash-completion/completions/meshwright.bash"
COMP_WORDS=(meshwright run --che) COMP_CWORD=2
_meshwright || true
[[ ${COMPREPLY[*]} == --check ]]

cmake -S "$source_folder/examples/library" -B example -G Ninja -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build example
example/pick_degree | grep '^tp 8: [0-9]'
