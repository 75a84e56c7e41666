#include "properties/evaluate.h"

#include "properties/judge/outcome.h"
#include "properties/judge/recording.h"

namespace rankcheck {
namespace {

Verdict judge_subject(const Property& property, const Case& given, const Inputs& inputs,
                      const Execution& execution) {
  Verdict verdict;
  if (!property.is_defined(inputs)) {
    verdict.add({Kind::refused, "unsharded", "the unsharded computation throws on this input too"});
  } else if (std::optional<Finding> stopped =
                 judge_outcome(execution.outcome, given.mesh.world_size())) {
    verdict.add(std::move(*stopped));
  } else {
    property.judge({given, inputs, execution.outputs}, verdict);
  }
  return verdict;
}

bool passes_under_ideal(const Property& property, const Case& given, const Inputs& inputs,
                        const Outcome& outcome) {
  if (given.profile == Profile::ideal()) return false;
  // Only a reduction can go differently. One that was refused is not in the trace.
  const bool reduced =
      std::any_of(outcome.trace.begin(), outcome.trace.end(),
                  [](const TraceEntry& entry) { return reduces(entry.collective); });
  const bool refused = std::any_of(outcome.thrown.begin(), outcome.thrown.end(),
                                   [](const Thrown& thrown) { return thrown.refusal; });
  if (!reduced && !refused) return false;
  Case ideal = given;
  ideal.profile = Profile::ideal();
  const Verdict verdict =
      judge_subject(property, ideal, inputs, simulate_case(property, ideal, inputs));
  return !verdict.finding && !verdict.skipped();
}

}  // namespace

Inputs prepare_inputs(const Property& property, const Case& given) {
  Inputs inputs;
  for (size_t i = 0; i < given.inputs.size(); ++i) {
    inputs.local.push_back(
        LocalTensor::distribute(inputs.terms.emplace_back(property.terms(given, i)), given.mesh,
                                property.given_placements(given, given.inputs[i])));
  }
  return inputs;
}

Execution simulate_case(const Property& property, const Case& given, const Inputs& inputs,
                        TraceDetail detail) {
  const Subject& subject = property.subject(given.subject);
  Execution execution;
  execution.outputs.resize(given.mesh.world_size());
  const auto body = [&](Rank& rank) {
    const auto tensors = inputs.of_rank(rank.index());
    execution.outputs[rank.index()] = subject.run(rank, given, {tensors.data(), tensors.size()});
  };
  execution.outcome =
      simulate(given.mesh, given.profile, std::cref(body), detail,
               subject.role == Subject::Role::user ? Stranded::unwind : Stranded::run_out);
  return execution;
}

Verdict judge_execution(const Property& property, const Case& given, const Inputs& inputs,
                        const Execution& execution) {
  Verdict verdict = judge_subject(property, given, inputs, execution);
  const bool for_backend = (verdict.finding || verdict.skipped()) &&
                           passes_under_ideal(property, given, inputs, execution.outcome);
  // They are echoes, or come from a comparison that stopped half-way.
  if (verdict.finding) verdict.notes.clear();
  // Outputs of an unforeseen form cannot be laid beside the recorded ones.
  const bool comparable = !verdict.finding || verdict.finding->kind > Kind::dtype ||
                          std::ranges::count(given.expect, verdict.finding->kind) > 0;
  if (comparable && execution.outcome.finished() && !given.outputs.empty())
    compare_recording(property, given, execution.outputs, execution.outcome, verdict);
  const auto label = [&](Finding& found) {
    found.property = given.property;
    found.subject = given.subject;
    const bool stopped = !is_note(found.kind) || found.kind == Kind::refused;
    if (found.kind == Kind::backend_mismatch || found.kind == Kind::backend_dependent ||
        (stopped && for_backend)) {
      found.cause = Cause::backend;
    }
  };
  if (verdict.finding) label(*verdict.finding);
  if (verdict.mismatch) label(*verdict.mismatch);
  for (Finding& note : verdict.notes) label(note);
  return verdict;
}

Verdict evaluate(const Property& property, const Case& given) {
  const Inputs inputs = prepare_inputs(property, given);
  return judge_execution(property, given, inputs, simulate_case(property, given, inputs));
}

}  // namespace rankcheck
