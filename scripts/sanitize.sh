#!/usr/bin/env bash
# Runs the C++ and command-line tests under AddressSanitizer and UndefinedBehaviorSanitizer.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_packages "${build_packages[@]}" "${test_packages[@]}"
configure "$root/build-sanitize" -DRANKCHECK_TESTS=ON -DRANKCHECK_SANITIZE=ON -DCMAKE_BUILD_TYPE=None "$@"
cmake --build "$root/build-sanitize" -j "$(nproc)"
UBSAN_OPTIONS=print_stacktrace=1 \
  ctest --test-dir "$root/build-sanitize" -j "$(nproc)" --output-on-failure --no-tests=error
