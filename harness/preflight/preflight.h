#pragma once

#include "harness/campaign.h"
#include "harness/preflight/survey.h"

namespace rankcheck::preflight {

/// One group that meets one hazard.
struct Problem {
  const ParameterGroup* group;
  Hazard hazard;
  /// Where it does. The rest describes the first of these.
  std::vector<int64_t> worlds;
  /// How the dim is divided.
  std::string detail;
  std::optional<Placement> repair;
  /// A case that has been run and gave the finding `id`.
  Case small_case;
  std::string id;
};

/// All that is known of a job. It points into its plan.
struct Answer {
  /// The largest groups are listed, up to this many for each hazard and subject. All are counted.
  static constexpr size_t max_listed = 100;

  const Plan& plan;
  Survey survey;
  std::vector<Problem> problems;
  /// By hazard.
  std::array<int64_t, hazard_names.size()> unlisted{};
  /// For a single world size that is repairable: the values of `--placement` that make it safe.
  std::vector<std::string> repairs;
  /// Set if the tensor-parallel degree is itself at fault.
  std::optional<std::vector<int64_t>> other_tp_degrees;
};

Answer answer_for(const Registry& registry, const Plan& plan, int64_t low, int64_t high);

/// The small cases, as if they had been read from `model`.
std::vector<LoadedCase> small_cases(const Answer& answer, const std::string& model);

/// Turns the report of running those into one about the job: each finding tells of its parameters,
/// at most `rows` groups of them, the summary counts world sizes, and the answer is attached.
void restate(const Answer& answer, size_t rows, Report& report);

}  // namespace rankcheck::preflight
