#pragma once

#include "harness/containment.h"
#include "properties/evaluate.h"
#include "properties/search/shrink.h"
#include "reports/case_files.h"
#include "reports/report.h"

namespace rankcheck {

/// The cases of a run: the given ones, each with a file and its position here, then the drawn ones.
struct CaseSource {
  std::span<const LoadedCase> given;
  int64_t drawn_count = 0;
  /// A pure function of the number.
  std::function<Case(int64_t number)> draw;
  /// Optional: says more of where a drawn case comes from, and how much memory one may need.
  std::function<void(int64_t number, Origin& origin)> place;
  double largest_drawn_bytes = 0;
};

struct CampaignOptions {
  /// With 0, everything runs in this process.
  int jobs = 1;
  /// Bounds the drawn cases only: given ones all run, and shrinking follows.
  std::optional<Seconds> time;
  std::set<Kind> fail_on;
  Evaluator evaluator = evaluate;
  /// What judges the candidates while a finding is shrunk, if not `evaluator`.
  std::function<Evaluator(const Finding&)> shrink_with;
  bool shrinks = true;
  /// Pictures and timelines take another run of each failing case, and only some reports show them.
  bool illustrates = true;
  /// Run only this part of the cases.
  std::optional<Shard> shard;
  /// For a user's subject; see CaseTimer.
  Seconds case_timeout = default_case_timeout;
  /// How the command in `reproduce` starts.
  std::string reproduce_with = "rankcheck check";
  /// Called about ten times a second with what is known so far, and what is being done.
  std::function<void(const Report&, std::string_view activity)> progress;
};

/// Judges every case, groups the findings by id, and shrinks the first case of each. An interrupt,
/// a lost job or a lack of memory is noted in the report, which has all that was finished.
Report run_campaign(const Registry& registry, const CaseSource& source,
                    const CampaignOptions& options);

}  // namespace rankcheck
