// Whole cases through the library, on one core: making the inputs, simulating and judging.

#include <benchmark/benchmark.h>

#include "properties/evaluate.h"
#include "properties/registry.h"
#include "properties/search/random.h"

namespace rankcheck {
namespace {

void run_cases(benchmark::State& state, const std::vector<Case>& cases) {
  const Registry registry;
  const Property& property = registry.property(cases[0].property);
  size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const Verdict verdict = evaluate(property, cases[next++ % cases.size()]);
    if (verdict.finding || verdict.skipped()) return state.SkipWithError("a case did not pass");
  }
  state.counters["cases"] =
      benchmark::Counter(static_cast<double>(next), benchmark::Counter::kIsRate);
}

/// Shard(0) to Shard(1) of float32, with both dims drawn from 1 to 33.
void small_redistribute(benchmark::State& state) {
  Random random(0);
  std::vector<Case> cases;
  for (uint64_t seed = 0; seed < 1024; ++seed) {
    const Shape shape = {random.between(1, 33), random.between(1, 33)};
    cases.push_back({"redistribute",
                     "reference",
                     Mesh{state.range(0)},
                     {{DType::float32, shape, {Placement::shard(0)}, seed}},
                     {{"to", Placements{Placement::shard(1)}}}});
  }
  run_cases(state, cases);
}
BENCHMARK(small_redistribute)
    ->ArgName("ranks")
    ->Arg(2)
    ->Arg(8)
    ->Arg(64)
    ->Arg(256)
    ->Unit(benchmark::kMicrosecond);

void large_float8_gather(benchmark::State& state) {
  run_cases(state, {{"float8-gather",
                     "reference",
                     Mesh{24},
                     {{DType::bfloat16, {16384, 16384}, {Placement::shard(0)}, 1}}}});
}
BENCHMARK(large_float8_gather)->Unit(benchmark::kMillisecond);

void collective_on_16384_ranks(benchmark::State& state, const char* collective, int64_t count) {
  run_cases(state, {{"collective",
                     "reference",
                     Mesh{16384},
                     {{DType::float32, {count}, {}, 1}},
                     {{"collective", collective}}}});
}
BENCHMARK_CAPTURE(collective_on_16384_ranks, all_gather, "all_gather", 10)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(collective_on_16384_ranks, all_reduce, "all_reduce", 4096)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace rankcheck
