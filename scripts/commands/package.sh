# shellcheck shell=bash
# package                    make Debian packages and the Python wheel in build/packages
source scripts/common.sh
source scripts/wheel.sh
configure "${gui_packages[@]}" dpkg-dev file
build meshwright-gui meshwright_api descriptions
rm -rf build/packages
# With Ninja, CPack installs what is built, so the tests need not be.
cpack --config build/CPackConfig.cmake >&2
build_wheel build/packages
ls build/packages/*.deb build/packages/*.whl
