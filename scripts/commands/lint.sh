# shellcheck shell=bash
# lint [PATH...]             check format, clang-tidy, shellcheck, ruff and mypy
source scripts/common.sh
configure "${gui_packages[@]}" "${lint_packages[@]}"
python_environment lint ruff==0.14.0 mypy==1.18.2 'nanobind>=3.1,<4'

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }
files '*.h' '*.c' '*.cpp' '*.cu' '*.cuh' | xargs -0 clang-format-16 --dry-run --Werror
files dev .ci/run '*.sh' '*.sbatch' | xargs -0 shellcheck --external-sources --exclude=SC2119,SC2120
scripts/folders.py
ruff check --quiet .
# A folder at a time, since scripts in different folders may share a name.
files '*.py' | cut -z -d/ -f1-2 | sort -zu |
  xargs -0 -n1 mypy --strict --ignore-missing-imports --cache-dir "$cache/mypy" --no-error-summary
scripts/tidy.py "$@"
