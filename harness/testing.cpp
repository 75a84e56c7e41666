#include "harness/testing.h"

namespace rankcheck {
namespace {

/// The test program has no commands, so the case is offered to whichever program has its subject.
CampaignOptions options_for_tests(std::set<Kind> fail_on, const Evaluator& evaluator) {
  return {.jobs = available_cores(),
          .fail_on = std::move(fail_on),
          .evaluator = evaluator,
          .illustrates = false,
          .reproduce_with = "PROGRAM check"};
}

}  // namespace

Report search_subject(const Registry& registry, const std::string& property,
                      const std::string& subject, const SearchOptions& options,
                      const Evaluator& evaluator) {
  const CaseSource source{
      {},
      options.runs,
      case_drawer(select_targets(registry, {property}, {subject}), options.seed, options.draw)};
  Report report = run_campaign(registry, source, options_for_tests(options.fail_on, evaluator));
  report.command = "fuzz";
  report.seed = options.seed;
  return report;
}

Report check_case(const Registry& registry, std::string_view json, const Evaluator& evaluator) {
  CaseLoader loader(registry);
  loader.add_text("case", json);
  Report report = run_campaign(registry, {loader.cases()}, options_for_tests({}, evaluator));
  report.command = "check";
  return report;
}

}  // namespace rankcheck
