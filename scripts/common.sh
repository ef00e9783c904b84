# shellcheck shell=bash
# What the commands of ./dev share. They run in the repository's root.

# shellcheck source=scripts/packages.sh
source scripts/packages.sh

export JOBS=${JOBS:-$(nproc)}
# Lets checkouts in different folders share compiled objects.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/meshwright

configure() {
  need_packages "${build_packages[@]}" "$@"
  # Configuring again picks up packages that have just arrived.
  mkdir -p build
  cmake --preset default >build/configure.log 2>&1 || { cat build/configure.log >&2; exit 1; }
}

build() {
  cmake --build build -j "$JOBS" --target "${@:-all}" >&2
}

# Puts the named Python environment, holding the given packages, first on PATH. It lives outside the repository.
python_environment() {
  local folder=$cache/python/$1
  shift
  if [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]]; then
    need_packages python3 python3-venv
    python3 -m venv "$folder"
    "$folder/bin/pip" install --quiet "$@" >&2
    echo "$*" >"$folder/packages"
  fi
  PATH=$folder/bin:$PATH
}

# The libraries that benchmarks and interop checks run beside us. They are large, so CI never installs them.
peers_environment() {
  python_environment peers torch transformers peft safetensors numpy
}

# The training frameworks, in an environment that sees the peers' PyTorch.
frameworks_environment() {
  peers_environment
  local folder=$cache/python/frameworks site='import site; print(site.getsitepackages()[0])'
  [[ -d $folder ]] || python3 -m venv "$folder"
  python3 -c "$site" >"$("$folder/bin/python3" -c "$site")/peers.pth"
  python_environment frameworks torchtitan==0.3.0 deepspeed==0.20.3 trl==1.20.0 renderers==0.1.12 grain==0.2.18  # the last two for 0.4
  export DS_ACCELERATOR=cpu HF_HUB_OFFLINE=1 GLOO_SOCKET_IFNAME=lo
}

# Prints a folder for PYTHONPATH that holds the given packages, without what they depend on.
python_overlay() {
  local folder=$cache/python/$1
  shift
  if [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]]; then
    rm -rf "$folder"
    python3 -m pip install --quiet --no-deps --ignore-requires-python --target "$folder" "$@" >&2 || return
    echo "$*" >"$folder/packages"
  fi
  echo "$folder"
}

# Its PyTorch layers run under Python 3.11 too, though later releases ask for 3.12.
megatron_core() {
  python_overlay "megatron-core-$1" "megatron-core==$1" einops psutil
}
