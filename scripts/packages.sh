# shellcheck shell=bash
# The Debian 12 packages behind each job of ./dev, and their installation.

# shellcheck disable=SC2034  # read by the scripts that source this one
{
  build_packages=(g++ cmake ninja-build ccache mold libfmt-dev libcli11-dev nlohmann-json3-dev libyaml-cpp-dev
    libsqlitecpp-dev libsqlite3-dev libzstd-dev libxxhash-dev libeigen3-dev libgloo-dev libopenblas-dev
    libpugixml-dev libgtest-dev libgmock-dev libbenchmark-dev libdeflate-dev libtomlplusplus-dev zlib1g-dev)
  gui_packages=(qt6-base-dev qt6-svg-dev qt6-qpa-plugins fonts-dejavu-core fonts-inter)
  test_packages=(openmpi-bin iproute2 python3)
  lint_packages=(clang-format-16 clang-tidy-16 shellcheck python3 python3-dev python3-venv git)
}

# Installs those of the given packages that are missing.
need_packages() {
  if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
    echo "This system has no apt. Make sure that it has the equivalents of these Debian packages:" >&2
    echo "  $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing: ${missing[*]}" >&2
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { echo "That needs root, and there is no sudo. Install them, then retry." >&2; exit 1; }
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}
