# shellcheck shell=bash
# The wheel, and Python environments that hold it. Source it after common.sh.

# Leaves one wheel in the given folder, with the libraries that it needs inside. Its compiler flags and its depth in the
# checkout are those of build/, so every object but the extension module's comes from ccache.
build_wheel() (
  # shellcheck disable=SC2154  # common.sh sets it
  need_packages "${build_packages[@]}" python3-dev
  python_environment wheel 'scikit-build-core>=1.0,<2' 'nanobind>=3.1,<4' auditwheel patchelf
  rm -rf build-wheel/dist "$1"/meshwright-*.whl
  CC=cc CXX=c++ CMAKE_BUILD_PARALLEL_LEVEL=$JOBS pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build-wheel/dist . \
    -C build-dir=build-wheel -C cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache -C cmake.define.MESHWRIGHT_WERROR=ON \
    -C cmake.define.MESHWRIGHT_CUDA=OFF -C cmake.define.CMAKE_EXE_LINKER_FLAGS=-fuse-ld=mold >&2
  auditwheel repair --wheel-dir "$1" build-wheel/dist/*.whl 2>build-wheel/repair.log || { cat build-wheel/repair.log >&2; exit 1; }
)

# Builds the wheel, and lets the Python on PATH import it, without changing that environment.
use_wheel() {
  build_wheel build-wheel/repaired
  rm -rf build-wheel/site
  python3 -m pip install --quiet --disable-pip-version-check --target build-wheel/site build-wheel/repaired/*.whl >&2
  export PYTHONPATH=$PWD/build-wheel/site
}
