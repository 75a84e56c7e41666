// Whole cases through the library, on one core: making the inputs, simulating and judging.

#include <benchmark/benchmark.h>

#include "properties/evaluate.h"
#include "reports/case_files.h"

namespace rankcheck {
namespace {

/// An iteration runs all of `cases.jsonl` in the working folder.
void cases(benchmark::State& state) {
  const Registry registry;
  CaseLoader loader(registry);
  loader.add_path("cases.jsonl");
  for ([[maybe_unused]] auto iteration : state) {
    for (const LoadedCase& loaded : loader.cases()) {
      const Verdict verdict = evaluate(registry.property(loaded.given.property), loaded.given);
      if (verdict.finding || verdict.skipped()) return state.SkipWithError("a case did not pass");
    }
  }
}
BENCHMARK(cases);

}  // namespace
}  // namespace rankcheck
