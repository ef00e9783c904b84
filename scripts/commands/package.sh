# shellcheck shell=bash
# package                    make Debian packages in build/packages
source scripts/common.sh
configure "${gui_packages[@]}" dpkg-dev file
build meshwright-gui meshwright_api descriptions
rm -rf build/packages
# With Ninja, CPack installs what is built, so the tests need not be.
cpack --config build/CPackConfig.cmake >&2
ls build/packages/*.deb
