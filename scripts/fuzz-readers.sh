#!/usr/bin/env bash
# fuzz-readers.sh [SECONDS [READER...]]
# Runs libFuzzer on the file readers, one at a time, under AddressSanitizer and
# UndefinedBehaviorSanitizer. Each gets SECONDS of processor time, by default 600. An input that
# shows a fault is saved in tests/fuzz/inputs/READER, where the tests read it.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

seconds=${1:-600}
readers=("${@:2}")
((${#readers[@]})) || readers=(case placements profile baseline report safetensors shapes)
build=$root/build-fuzz

install_packages "${build_packages[@]}" "${test_packages[@]}" clang libclang-rt-dev
configure "$build" -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=None \
  "-DCMAKE_CXX_FLAGS=-O1 -fsanitize=fuzzer-no-link" -DRANKCHECK_SANITIZE=ON -DRANKCHECK_TESTS=ON \
  -DRANKCHECK_LIBFUZZER=ON -DRANKCHECK_CUDA=OFF -DRANKCHECK_GLOO=OFF
cmake --build "$build" -j "$(nproc)" --target fuzz_readers
python3 "$root/tests/fuzz/seeds.py" "$build/corpus"

# libFuzzer's own limit counts the clock, which means little on a busy machine.
fuzz() {
  mkdir -p "$root/tests/fuzz/inputs/$1"
  ulimit -S -t "$seconds"
  RANKCHECK_READER=$1 exec "$build/bin/fuzz_readers" "$build/corpus/$1" -max_len=20000 -timeout=120 \
    -print_funcs=0 -dict="$build/corpus/dictionary" -artifact_prefix="$root/tests/fuzz/inputs/$1/"
}

out_of_time=$((128 + $(kill -l XCPU)))
failed=0
for reader in "${readers[@]}"; do
  log=$build/$reader.log
  status=0
  { (ulimit -c 0 && fuzz "$reader"); } >"$log" 2>&1 || status=$?
  if ((status == out_of_time)); then
    say "$reader: no fault in $seconds s; at the end: $(grep '^#[0-9]' "$log" | tail -n 1)"
  else
    say "$reader: stopped with status $status; see $log"
    failed=1
  fi
done
exit "$failed"
