#!/usr/bin/env bash
# Holds the simulator to real NCCL and the CUDA kernels to the simulator; see docs/replay.md.
#
#   scripts/gpu-check.sh [--out DIR] [--bin DIR] [--nccl-library PATH] [--backend nccl|gloo]
#   scripts/gpu-check.sh --bundle DIR [--bin DIR]
#
# Exit status: 0 every step passed, 1 one failed, 2 bad usage, 3 one was skipped or cut short.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
out=gpu-check-$(date +%Y%m%d-%H%M%S)
backend=nccl bin='' bundle='' library=''
# A step still running then is interrupted, and later ones are skipped.
limit_seconds=460

usage() {
  sed -n '4,7s/^# \?//p' "$0" >&2
  exit 2
}

while (($#)); do
  (($# >= 2)) || usage
  case $1 in
    --out) out=$2 ;;
    --bin) bin=$2 ;;
    --bundle) bundle=$2 ;;
    --backend) backend=$2 ;;
    --nccl-library) library=$2 ;;
    *) usage ;;
  esac
  shift 2
done
[[ $backend == nccl || ($backend == gloo && -z $library) ]] || usage

if [[ -z $bin && -x $root/bin/rankcheck ]]; then
  bin=$root/bin
elif [[ -z $bin ]]; then
  cmake -S "$root" -B "$root/build-gpu" -DRANKCHECK_TESTS=ON
  cmake --build "$root/build-gpu" --parallel "$(nproc)" --target rankcheck_program replay_tests
  bin=$root/build-gpu/bin
fi
for program in rankcheck replay_tests; do
  [[ -x $bin/$program ]] || { echo "error: $bin has no $program" >&2 && exit 2; }
done

if [[ -n $bundle ]]; then
  mkdir -p "$bundle"/{bin/lib,scripts}
  cp "$bin"/{rankcheck,replay_tests} "$bundle/bin"
  cp "$0" "$bundle/scripts"
  cp -r "$root/corpus" "$bundle"
  # The C library has to be the machine's own, and NCCL may need a newer C++ runtime than ours.
  ldd "$bin"/{rankcheck,replay_tests} |
    awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\./ {print $3}' | sort -u |
    xargs -r cp -L -t "$bundle/bin/lib"
  echo "copy $bundle to the GPU machine, and run scripts/gpu-check.sh in it"
  exit
fi

[[ ! -d $bin/lib ]] || export LD_LIBRARY_PATH=$bin/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
[[ ! -e $out/report.md ]] || { echo "error: $out holds an earlier run" >&2 && exit 2; }
mkdir -p "$out"/{logs,reports,recordings,profiles}
export RANKCHECK_REQUIRE_GPU=1
on_backend=(--backend "$backend" --max-ranks 8)
if [[ -n $library ]]; then
  export RANKCHECK_NCCL_LIBRARY=$library
  on_backend+=(--nccl-library "$library")
fi
SECONDS=0
status=0
rows=()

# note NAME RESULT [DETAIL]
note() {
  printf '%-16s %-10s %4d s  %s\n' "$1" "$2" "$SECONDS" "${3-}"
  rows+=("| $1 | $2 | $SECONDS | ${3-} |")
  case $2 in
    passed | nccl-fault) ;;
    failed) status=1 ;;
    *) ((status == 1)) || status=3 ;;
  esac
}

# run NAME COMMAND...: logs the command within the time that is left, and sets `code`.
run() {
  code=124
  ((SECONDS < limit_seconds)) || return 0
  code=0
  timeout --foreground --kill-after 10 $((limit_seconds - SECONDS)) "${@:2}" \
    >"$out/logs/$1.log" 2>&1 || code=$?
}

# conclude NAME [DETAIL]
conclude() {
  case $code in
    0) note "$1" passed "${2-}" ;;
    124) note "$1" skipped "out of time" ;;
    *) note "$1" failed "status $code, see logs/$1.log. ${2-}" ;;
  esac
}

# field NAME KEY: the first scalar of that key in a step's report.
field() {
  sed -n "s/^ *\"$2\": \"\?\([^\",{]*\).*/\1/p" "$out/reports/$1.json" 2>/dev/null | grep -m 1 . ||
    true
}

# suite NAME FILTER [WRAPPER...]
suite() {
  run "$1" "${@:3}" "$bin/replay_tests" --gtest_filter="$2"
  if ((code == 0)) && grep -q 'SKIPPED\|PASSED  ] 0 tests' "$out/logs/$1.log"; then
    note "$1" skipped "see logs/$1.log"
  else
    conclude "$1" "$(grep -so '[0-9]* tests\? from .* ran' "$out/logs/$1.log")"
  fi
}

# Whether a step found nothing but the unwritten tail of an NCCL that is known to leave it.
only_known_fault() {
  local version
  version=$(field "$1" nccl)
  [[ -n $version ]] && ! printf '2.29.7\n%s\n' "$version" | sort -VC &&
    grep -q '^error' "$out/logs/$1.log" &&
    ! grep '^error' "$out/logs/$1.log" | grep -qv 'NCCL before 2.29.7'
}

# replay NAME COMMAND ARGUMENT...
replay() {
  local figures
  run "$1" "$bin/rankcheck" "${@:2}" "${on_backend[@]}" --report "$out/reports/$1.json"
  figures="$(field "$1" cases_compared) cases, $(field "$1" reduced_elements) reduced elements,"
  figures+=" $(field "$1" skipped) skipped, $(field "$1" physical_gpus) physical GPUs"
  if ((code == 1)) && only_known_fault "$1"; then
    note "$1" nccl-fault "NCCL $(field "$1" nccl) leaves a tail unwritten on one rank. $figures"
  else
    conclude "$1" "$figures"
  fi
}

# collective WORLD DTYPE COUNT COLLECTIVE OP
collective() {
  printf '{"format":1,"property":"collective","mesh":[%d],' "$1"
  printf '"inputs":[{"dtype":"%s","shape":[%d],"seed":1}],' "$2" "$3"
  printf '"args":{"collective":"%s","op":"%s"}}\n' "$4" "$5"
}

# search NAME ARGUMENT...: the regressions and each world size for certain, then drawn cases.
search() {
  local cases=$out/cases/$1
  mkdir -p "$cases"
  # The `corpus` step has the large ones, whose recordings would take megabytes.
  grep -hEv '"shape": ?\[[^]]*([0-9]{4}|[0-9]{2}, ?[0-9]{2})' "$root"/corpus/regressions/*.jsonl \
    >"$cases/small.jsonl"
  for world in 1 2 3 4 5 8; do
    collective $world float32 53 all_reduce sum
    collective $world bfloat16 $((world * 9)) reduce_scatter avg
  done >"$cases/worlds.jsonl"
  replay "$1" fuzz --corpus "$cases" --time 10s --save-profile "$out/profiles/$1.json" "${@:2}"
}

# The lengths on both sides of those at which NCCL's one-rank kernel takes another block.
for dtype_bytes in float64:8 float32:4 bfloat16:2; do
  for blocks in 1 2 3 32; do
    for more in -1 0 1 2; do
      collective 1 "${dtype_bytes%:*}" $((blocks * 16384 / ${dtype_bytes#*:} + more)) all_reduce avg
    done
  done
done >"$out/one-rank.jsonl"

run start "$bin/rankcheck" replay "${on_backend[@]}" --case "$(collective 2 int32 1 all_reduce sum)"
if ((code == 3)); then
  grep '^error' "$out/logs/start.log" >&2
  exit 3
fi

record=(--record "$out/recordings")
suite conformance "*Conformance*/$backend"
if [[ $backend == nccl ]]; then
  suite kernels '*CudaKernels*/gpu'
else
  suite kernels-on-host '*CudaKernels*/host'
fi
if [[ $backend == nccl ]] && command -v compute-sanitizer >/dev/null; then
  for tool in memcheck initcheck; do
    suite $tool '*CudaKernels*/gpu' compute-sanitizer --tool $tool --error-exitcode 1
  done
else
  note sanitizer skipped "needs a GPU and compute-sanitizer"
fi
replay one-rank replay "$out/one-rank.jsonl"
replay corpus replay "$root"/corpus/{regressions,recordings/nccl-pytorch-*}
replay record replay "$root"/corpus/recordings/gloo-* "${record[@]}"

replay volume fuzz collective --world 2..8 --elements 20000 --runs 2400 --time 120s
if ((code == 0)) &&
  (($(field volume cases_compared) < 2000 || $(field volume reduced_elements) < 10000000)); then
  note volume short "fewer than 2,000 cases or 10 million reduced elements"
fi

search ring --runs 100 "${record[@]}"
if [[ $backend == nccl ]]; then
  search tree --runs 100 --algorithm tree "${record[@]}"
  NCCL_ALGO=Ring search ring-learned --runs 40 --learn "${record[@]}"
  NCCL_ALGO='Ring;allreduce:Tree' search tree-learned --runs 40 --learn "${record[@]}"
  search channels collective --channels 4 --elements 60000
  search tree-channels collective --algorithm tree --channels 2 --elements 60000
  search ll collective --protocol ll --channels 2 --elements 60000
fi
search unpinned --runs 40 --learn "${record[@]}"

run recordings "$bin/rankcheck" check "$out/recordings"
conclude recordings "$(tail -n 1 "$out/logs/recordings.log" 2>/dev/null)"

{
  printf '# gpu-check on %s\n\n' "$backend"
  grep -sh '^NCCL \|^Gloo ' "$out/logs/ring.log" "$out/logs/start.log" | head -n 1 || true
  printf '\n| Step | Result | Seconds so far | |\n|---|---|---|---|\n'
  printf '%s\n' "${rows[@]}"
} >"$out/report.md"
echo "wrote $out/report.md"
exit $status
