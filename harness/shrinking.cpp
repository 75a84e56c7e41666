#include "harness/shrinking.h"

#include "properties/illustrate.h"
#include "properties/search/shrink.h"
#include "reports/case_json.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

Evaluator candidate_evaluator(const Finding& finding, const Property& property,
                              const CampaignOptions& options) {
  Evaluator evaluator = options.shrink_with ? options.shrink_with(finding) : options.evaluator;
  // Any smaller case may be one that the user's code does not survive.
  if (property.subject(finding.subject).role != Subject::Role::user ||
      finding.kind == Kind::backend_mismatch)
    return evaluator;
  return [evaluator, full = options.case_timeout, hurried = is_endless_loop(finding)](
             const Property& of, const Case& candidate) mutable {
    Verdict verdict =
        evaluate_contained(evaluator, of, candidate, hurried ? hurried_timeout(full) : full);
    hurried |= verdict.finding && is_endless_loop(*verdict.finding);
    return verdict;
  };
}

void illustrate(Entry& entry, const Property& property, const Case& described) {
  if (is_note(entry.finding.kind) || entry.finding.kind == Kind::backend_mismatch) return;
  entry.pictures = placement_pictures(described);
  if (is_death(entry.finding)) return;
  const Inputs inputs = prepare_inputs(property, described);
  const Execution execution = simulate_case(property, described, inputs);
  entry.timeline = timeline(execution.outcome, described.mesh.world_size());
  if (!execution.outcome.finished()) return;
  for (Picture& picture : property.pictures({described, inputs, execution.outputs}))
    entry.pictures.push_back(std::move(picture));
}

}  // namespace

Case first_case(const Entry& entry, Case given) {
  given.expect.clear();
  return entry.finding.kind == Kind::backend_mismatch && !given.outputs.empty()
             ? given
             : stripped(std::move(given));
}

void attach_case(Entry& entry, const Case& shown, const CampaignOptions& options) {
  // Linux allows one argument 128 KiB.
  constexpr size_t longest_argument = 100000;
  entry.shrunk_case = case_json(shown);
  const std::string text = json_text(entry.shrunk_case);
  const std::string& file = entry.origins[0].file;
  entry.reproduce =
      fmt::format("{} {}", options.reproduce_with,
                  text.size() > longest_argument && !file.empty() ? shell_word(file)
                                                                  : "--case " + shell_word(text));
  if (options.fail_on.contains(entry.finding.kind))
    entry.reproduce += fmt::format(" --fail-on {}", name(entry.finding.kind));
}

void shrink_entry(Entry& entry, const Property& property, const Case& first,
                  const CampaignOptions& options) {
  const bool drawn = entry.origins[0].file.empty();
  Case smallest = first;
  // Nothing here can say what the hardware would have given for a smaller case.
  if (first.outputs.empty()) {
    SameFinding same(property, first, entry.finding,
                     candidate_evaluator(entry.finding, property, options));
    smallest = shrink(property, first, std::ref(same));
    // Candidates were given little time, so the last may have been merely slow.
    if (is_endless_loop(entry.finding) &&
        evaluate_contained(evaluate, property, smallest, options.case_timeout)
                .find(entry.finding.id()) == nullptr) {
      smallest = first;
    }
    if (drawn) {
      entry.finding = same.finding();
    } else if (same.finding().message != entry.finding.message) {
      entry.shrunk = same.finding();
    }
  }
  attach_case(entry, smallest, options);
  if (options.illustrates) illustrate(entry, property, drawn ? smallest : first);
}

}  // namespace rankcheck
