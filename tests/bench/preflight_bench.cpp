// Preflight on one core, from the text of a safetensors header to the finished report.

#include <benchmark/benchmark.h>

#include "harness/preflight/listing.h"
#include "harness/preflight/preflight.h"

namespace rankcheck::preflight {
namespace {

/// 100,000 matrices with the given number of distinct row counts, over 512 world sizes.
void preflight_100000_tensors(benchmark::State& state) {
  std::string header;
  for (int64_t i = 0; i < 100000; ++i) {
    header += fmt::format(
        R"({}"model.layers.{}.experts.{}.weight":{{"dtype":"BF16","shape":[{},7168],"data_offsets":[0,0]}})",
        i == 0 ? '{' : ',', i / 1000, i % 1000, 2048 + i % state.range(0));
  }
  header += '}';
  const Registry registry;
  for ([[maybe_unused]] auto iteration : state) {
    const Plan plan =
        make_plan({parse_listing(header).tensors},
                  {.float8 = Recipe{.scaling = Scaling::blockwise}, .muon = true}, {});
    const Answer answer = answer_for(registry, plan, 1, 512);
    const std::vector<LoadedCase> cases = small_cases(answer, "model");
    Report report = run_campaign(registry, {cases}, {.jobs = 0});
    restate(answer, cases.size(), report);
    if (report.summary.cases != 512) return state.SkipWithError("a world size is missing");
  }
}
BENCHMARK(preflight_100000_tensors)->ArgName("shapes")->Arg(4)->Arg(100000);

}  // namespace
}  // namespace rankcheck::preflight
