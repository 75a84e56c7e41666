#include "reports/report.h"

namespace rankcheck {

bool Report::add(const Case& given, const Traits& traits, Verdict verdict, const Origin& origin) {
  const bool refused = verdict.skipped();
  std::vector<Finding> all = std::move(verdict.notes);
  if (verdict.finding) all.push_back(std::move(*verdict.finding));
  std::vector<Kind> found;
  bool met = false;
  bool failed = false;
  for (Finding& finding : all) {
    const bool expected =
        std::find(given.expect.begin(), given.expect.end(), finding.kind) != given.expect.end();
    found.push_back(finding.kind);
    Entry entry{std::move(finding), expected ? Status::expected : Status::fresh, 1, {origin}};
    met |= expected;
    failed |= fails(entry);
    add(std::move(entry));
  }
  if (!given.expect.empty() && !met) {
    unmet.push_back({origin, given.expect, std::move(found)});
    failed = true;
  }
  ++summary.cases;
  ++(failed                                    ? summary.failed
     : verdict.incomplete || (refused && !met) ? summary.skipped
                                               : summary.passed);
  summary.uneven += static_cast<int>(traits.uneven);
  summary.empty_shard += static_cast<int>(traits.empty_shard);
  summary.nonfinite += static_cast<int>(traits.nonfinite);
  profiles.insert(given.profile.base);
  return failed;
}

void Report::add(Entry entry) {
  const auto [place, added] = entries.try_emplace({entry.finding.id(), entry.status});
  Entry& kept = place->second;
  if (added || entry.origins[0].index < kept.origins[0].index) std::swap(kept, entry);
  if (added) return;
  kept.count += entry.count;
  const auto middle =
      kept.origins.insert(kept.origins.end(), entry.origins.begin(), entry.origins.end());
  std::inplace_merge(kept.origins.begin(), middle, kept.origins.end(),
                     [](const Origin& a, const Origin& b) { return a.index < b.index; });
  if (kept.origins.size() > Entry::max_origins) kept.origins.resize(Entry::max_origins);
}

void Report::merge(Report part) {
  for (const auto count : {&Summary::cases, &Summary::passed, &Summary::failed, &Summary::skipped,
                           &Summary::uneven, &Summary::empty_shard, &Summary::nonfinite}) {
    summary.*count += part.summary.*count;
  }
  profiles.merge(part.profiles);
  replays.insert(replays.end(), part.replays.begin(), part.replays.end());
  for (auto& [key, entry] : part.entries) add(std::move(entry));
  const auto middle = unmet.insert(unmet.end(), part.unmet.begin(), part.unmet.end());
  std::inplace_merge(unmet.begin(), middle, unmet.end(), [](const Unmet& a, const Unmet& b) {
    return a.origin.index < b.origin.index;
  });
  if (part.stopped) stop(*part.stopped, std::move(part.stop_reason));
}

void Report::stop(ExitStatus status, std::string reason) {
  const auto precedence = [](ExitStatus of) {
    return of == ExitStatus::interrupted ? 0 : static_cast<int>(of);
  };
  if (stopped && precedence(*stopped) <= precedence(status)) return;
  stopped = status;
  stop_reason = std::move(reason);
}

bool Report::fails(const Entry& entry) const {
  const Kind kind = entry.finding.kind;
  return entry.status == Status::fresh && (!is_note(kind) || fail_on.contains(kind));
}

ExitStatus Report::exit_status() const {
  if (stopped) return *stopped;
  if (summary.cases == 0) return ExitStatus::bad_input;
  if (summary.skipped == summary.cases) return ExitStatus::cannot_run;
  return summary.failed > 0 ? ExitStatus::failed : ExitStatus::passed;
}

}  // namespace rankcheck
