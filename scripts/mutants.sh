#!/usr/bin/env bash
# Sees whether the default `fuzz` catches mutants of the reference subjects. Try --help.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_packages "${build_packages[@]}" "${test_packages[@]}" git
exec /usr/bin/python3 "$root/tests/mutants/run.py" "$@"
