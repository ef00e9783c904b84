# shellcheck shell=bash
# python [PYTEST_OPTION...]  build the wheel, and test it and the example notebook in a fresh environment
source scripts/common.sh
source scripts/wheel.sh
python_environment python-tests pytest pandas nbclient ipykernel mypy==1.18.2
use_wheel
python3 -m pytest --quiet tests/python "$@"
