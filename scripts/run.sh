#!/usr/bin/env bash
# Installs what is missing, builds build/bin/rankcheck and runs it with the given arguments.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

build() {
  flock 9
  if [[ ! -x $root/build/bin/rankcheck ]]; then
    say "building; this takes a few minutes the first time"
    configure "$root/build" || return
  fi
  cmake --build "$root/build" -j "$(nproc)" --target rankcheck_program >"$root/build/build.log" 2>&1 && return
  cat "$root/build/build.log" >&2
  return 1
}

install_packages "${build_packages[@]}"
share_objects
mkdir -p "$root/build"
if ! build 9>"$root/build/.lock"; then
  say "the build failed"
  exit 3
fi
exec "$root/build/bin/rankcheck" "$@"
