#include "properties/function/judge.h"

#include <fmt/format.h>

#include <cmath>

#include "local_tensor/cast.h"
#include "local_tensor/scalar.h"
#include "properties/function/excuses.h"
#include "properties/judge/compare.h"
#include "properties/judge/differences.h"

namespace rankcheck {
namespace {

Finding differing_element(Kind kind, const Trial& trial, const PairedResult& pair, int64_t index) {
  const std::string& label = pair.plain.name;
  Finding found{.kind = kind,
                .site = pair.plain.site(),
                .global_index = unravel(index, pair.plain.shape),
                .expected = element_of(pair.plain.tensor, index),
                .actual = element_of(pair.actual, index)};
  found.message =
      fmt::format("{}{} is {}, but the plain call gives {}", label,
                  pair.plain.shape.empty() ? "" : " at " + to_string(*found.global_index),
                  to_string(*found.actual), to_string(*found.expected));
  std::vector<std::string> columns;
  for (size_t i = 0; i < trial.local.size(); ++i) {
    columns.push_back(fmt::format("argument {}: {}", i, to_string(trial.local[i].placements)));
  }
  columns.push_back(fmt::format("{}: {}", label, to_string(pair.held.placements)));
  RankTable table(std::move(columns));
  for (int rank = 0; rank < trial.given.mesh.world_size(); ++rank) {
    std::vector<std::string> cells;
    for (const LocalTensor& input : trial.local) cells.push_back(to_string(input.ranks[rank]));
    cells.push_back(to_string(pair.held.ranks[rank]));
    table.add(rank, std::move(cells));
  }
  found.table = std::move(table).finish(0);
  return found;
}

/// Stops at the first result with a wrong element, since later ones tend to be its echoes. Within a
/// result a finite wrong element is shown before any other, as the one that would go unnoticed.
void compare_values(const Code& code, const Trial& trial, const std::vector<PairedResult>& results,
                    Verdict& verdict) {
  Excuses excuses(code, trial, results);
  const bool tainted = has_nonfinite_input(trial.given);
  for (size_t result = 0; result < results.size(); ++result) {
    const PairedResult& pair = results[result];
    const Tensor& plain = pair.plain.tensor;
    const Tensor& actual = pair.actual;
    for (const bool finite : {true, false}) {
      for (int64_t i = next_difference(actual, plain, 0); i < plain.numel(); ++i) {
        if (same_value(plain.dtype(), plain.bits(i), actual.bits(i)) ||
            (std::isfinite(plain.value(i)) && std::isfinite(actual.value(i))) != finite) {
          continue;
        }
        const Kind kind = equivalent(plain.dtype(), plain.bits(i), actual.bits(i))
                              ? Kind::signed_zero
                              : excuses.of(result, i).value_or(
                                    finite && !tainted ? Kind::wrong_value : Kind::nonfinite);
        if (verdict.wants(kind, pair.plain.site())) {
          verdict.add(differing_element(kind, trial, pair, i));
        }
        if (verdict.finding) return;
      }
    }
  }
}

bool stays_distributed(const Trial& trial, const PairedResult& pair) {
  const bool untouched = pair.plain.site() == "input" &&
                         std::count(trial.whole.begin(), trial.whole.end(), pair.plain.tensor) > 0;
  return !untouched && pair.held.placements != Placements(trial.given.mesh.ndim());
}

Judgement judge_run(const Code& code, const Trial& trial, const PlainRun& plain,
                    const ShardedRun& run) {
  Judgement judgement;
  Verdict& verdict = judgement.verdict;
  if (run.stopped) {
    verdict.add(*run.stopped);
  } else if (const auto results = pair_results(trial.given.mesh, plain, run, verdict)) {
    if (!plain.unspecified.empty()) {
      verdict.add({Kind::refused, "unspecified",
                   plain.unspecified + ", so only shapes and dtypes are compared"});
      return judgement;
    }
    compare_values(code, trial, *results, verdict);
    for (const PairedResult& pair : *results) {
      if (!stays_distributed(trial, pair)) continue;
      judgement.stays_distributed = true;
      judgement.stays_pending |= has_kind(pair.held.placements, Placement::Kind::partial);
    }
  }
  return judgement;
}

}  // namespace

bool has_nonfinite_input(const Case& given) {
  return std::any_of(given.inputs.begin(), given.inputs.end(), [](const Input& input) {
    return std::any_of(input.terms.begin(), input.terms.end(), has_nonfinite);
  });
}

Judgement judge_code(const Code& code, const Case& given) {
  Trial trial(given);
  const PlainRun plain = code.plain(trial);
  if (plain.rejection) return {.rejection = plain.rejection};
  const ShardedRun run = code.sharded(trial);
  Judgement judgement = judge_run(code, trial, plain, run);
  Verdict& verdict = judgement.verdict;
  if (verdict.finding) {
    verdict.notes.clear();
    if (run.differs_from_ideal) {
      trial.given.profile = Profile::ideal();
      const Verdict ideal = judge_run(code, trial, plain, code.sharded(trial)).verdict;
      if (!ideal.finding && !ideal.skipped()) verdict.finding->cause = Cause::backend;
    }
  }
  return judgement;
}

}  // namespace rankcheck
