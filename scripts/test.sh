#!/usr/bin/env bash
# Installs what is missing, builds everything and runs all tests. Arguments go to CMake.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_packages "${build_packages[@]}" "${test_packages[@]}"
share_objects
# The HTML report is tested in a browser. Ubuntu has Chromium only as a snap.
if grep -qx ID=debian /etc/os-release; then install_packages chromium; fi
configure "$root/build" -DRANKCHECK_TESTS=ON "$@"
cmake --build "$root/build" -j "$(nproc)"
ctest --test-dir "$root/build" -j "$(nproc)" --output-on-failure --no-tests=error
"$root/scripts/test-python.sh" "$@"
