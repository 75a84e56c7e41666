#!/usr/bin/env bash
# Makes .venv with PyTorch and the package, then runs ruff, mypy and the Python tests. Arguments go
# to CMake. VENV names another environment, and TORCH another version.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_packages "${build_packages[@]}" git python3-dev python3-venv
share_objects
cd "$root"
venv=${VENV:-.venv}
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
say "installing into $venv"
# Only a small part of PyTorch is ever imported, so it is compiled at its first use.
unset PYTHONDONTWRITEBYTECODE
"$venv/bin/pip" install --quiet --no-compile "torch==${TORCH:-2.14.1}" -r tests/python/requirements.txt

# The tests of packaging build with the same settings, and so compile little.
export CMAKE_ARGS="$*" CXX=${CXX:-c++}
SKBUILD_BUILD_DIR=build-wheel "$venv/bin/pip" install --quiet --no-build-isolation .

"$venv/bin/ruff" format --check --quiet
"$venv/bin/ruff" check --quiet
"$venv/bin/mypy"
"$venv/bin/pytest" --quiet --numprocesses "$(nproc)" --maxprocesses 4 --dist loadfile
