#!/usr/bin/env bash
# Runs clang-format, ShellCheck, actionlint and clang-tidy on all sources, tests included.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_packages "${build_packages[@]}" "${test_packages[@]}" clang-format clang-tidy git jq shellcheck
cd "$root"
sources() { git ls-files -z --cached --others --exclude-standard "$@"; }
sources '*.h' '*.cpp' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
sources '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR --exclude=SC1091

# Debian has no actionlint; conda-forge does.
PATH=$PATH:$root/build/actionlint/bin
if ! command -v actionlint >/dev/null && command -v micromamba >/dev/null; then
  say "installing actionlint"
  micromamba create -q -y -p "$root/build/actionlint" -c conda-forge actionlint >&2
fi
if command -v actionlint >/dev/null; then
  actionlint docs/example/workflow.yml
else
  say "skipped the example workflow: neither actionlint nor micromamba is installed"
fi

# Each entry is a batch of sources, so that the headers that they share are analysed once.
configure build -DRANKCHECK_TESTS=ON
# Clang does not know these options of GCC.
sed -i -E 's/ (-fno-split-loops|--param=[^ ]*)//g' build/compile_commands.json
[[ -f build-wheel/compile_commands.json ]] || say "skipping python/bindings; run scripts/test-python.sh first"
batches() {
  [[ ! -f $1/compile_commands.json ]] || jq -j --arg folder "$1" --arg wanted "$2" \
    '.[].file | select(test($wanted) and (test("builtin_corpus") | not)) | "-p=\($folder)\u0000\(.)\u0000"' \
    "$1/compile_commands.json"
}
{ batches build '\.(cxx|cpp)$' && batches build-wheel /rankcheck_python.dir/; } |
  xargs -0 -n 2 -P "$(nproc)" clang-tidy --quiet --extra-arg=-Wno-unknown-warning-option \
    --extra-arg=-Wno-ignored-optimization-argument --extra-arg=-fno-caret-diagnostics
