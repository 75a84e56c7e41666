#include "reports/report.h"

namespace rankcheck {
namespace {

/// Says which subject of a whole search had no case judged; empty if there is none.
std::string unchecked_subject(const Report& report) {
  if (report.shard) return "";
  for (const auto& names : report.searched) {
    const auto found = report.subjects.find(names);
    const Summary counts = found == report.subjects.end() ? Summary() : found->second;
    if (counts.skipped < counts.cases) continue;
    return fmt::format("{}/{} was not checked: {}", names.first, names.second,
                       counts.cases == 0 ? "the time ran out before its first case"
                                         : "all its cases were skipped");
  }
  return "";
}

}  // namespace

void Summary::operator+=(const Summary& other) {
  for (const auto count : {&Summary::cases, &Summary::passed, &Summary::failed, &Summary::skipped,
                           &Summary::uneven, &Summary::empty_shard, &Summary::nonfinite}) {
    add_count(this->*count, other.*count);
  }
}

bool Report::add(const Case& given, const Traits& traits, Verdict verdict, const Origin& origin) {
  const bool refused = verdict.skipped();
  std::vector<Finding> all = std::move(verdict.notes);
  if (verdict.mismatch) all.push_back(std::move(*verdict.mismatch));
  if (verdict.finding) all.push_back(std::move(*verdict.finding));
  std::vector<Kind> found;
  bool met = false;
  bool failed = false;
  std::set<std::string> failing_ids;
  for (Finding& finding : all) {
    const bool expected =
        std::find(given.expect.begin(), given.expect.end(), finding.kind) != given.expect.end();
    found.push_back(finding.kind);
    Entry entry{std::move(finding), expected ? Status::expected : Status::fresh, 1, {origin}};
    met |= expected;
    failed |= fails(entry);
    if (origin.cell && fails(entry)) failing_ids.insert(entry.finding.id());
    add(std::move(entry));
  }
  if (!given.expect.empty() && !met) {
    unmet.push_back({origin, given.expect, std::move(found)});
    failed = true;
  }
  const bool skipped = !failed && (verdict.incomplete || (refused && !met));
  const Summary one{
      1, !failed && !skipped, failed, skipped, traits.uneven, traits.empty_shard, traits.nonfinite};
  summary += one;
  if (!given.property.empty()) subjects[{given.property, given.subject}] += one;
  if (!given.inputs.empty() && !skipped) {
    const auto elements = static_cast<uint64_t>(count_elements(given.inputs[0].shape));
    grid.add(origin.cell.value_or(
                 std::pair{given.mesh.world_size(), elements == 0 ? 0 : std::bit_ceil(elements)}),
             {1, failed, origin.cell && traits.empty_shard, std::move(failing_ids)});
  }
  profiles.insert(given.profile.base);
  return failed;
}

void Report::add(Entry entry) {
  const auto [place, added] = entries.try_emplace({entry.finding.id(), entry.status});
  Entry& kept = place->second;
  const auto precedence = [](const Entry& of) {
    return std::pair(of.count == 0, of.origins[0].position());
  };
  if (added || precedence(entry) < precedence(kept)) std::swap(kept, entry);
  if (added || entry.count == 0) return;
  add_count(kept.count, entry.count);
  if (kept.condition != entry.condition) kept.condition.clear();
  const auto middle =
      kept.origins.insert(kept.origins.end(), entry.origins.begin(), entry.origins.end());
  std::inplace_merge(kept.origins.begin(), middle, kept.origins.end(),
                     [](const Origin& a, const Origin& b) { return a.position() < b.position(); });
  if (kept.origins.size() > Entry::max_origins) kept.origins.resize(Entry::max_origins);
}

void Report::merge(Report part) {
  summary += part.summary;
  for (const auto& [key, counts] : part.subjects) subjects[key] += counts;
  for (auto& [place, cell] : part.grid.cells) grid.add(place, std::move(cell));
  stale.merge(part.stale);
  searched.merge(part.searched);
  extra.update(part.extra);
  fail_on.merge(part.fail_on);
  profiles.merge(part.profiles);
  replays.insert(replays.end(), part.replays.begin(), part.replays.end());
  for (auto& [key, entry] : part.entries) add(std::move(entry));
  const auto middle = unmet.insert(unmet.end(), part.unmet.begin(), part.unmet.end());
  std::inplace_merge(unmet.begin(), middle, unmet.end(), [](const Unmet& a, const Unmet& b) {
    return a.origin.position() < b.origin.position();
  });
  if (part.stopped) stop(*part.stopped, std::move(part.stop_reason));
}

void Report::append(Report run) {
  for (auto& [key, entry] : run.entries) {
    for (Origin& origin : entry.origins) add_count(origin.index, summary.cases);
  }
  for (Unmet& missed : run.unmet) add_count(missed.origin.index, summary.cases);
  // A sweep's cells cannot be added to another run's. Its findings keep their conditions.
  if (grid.sweep || run.grid.sweep) grid = run.grid = {};
  seconds = std::min<double>(seconds + run.seconds, max_count);
  merge(std::move(run));
}

void Report::count_as_failed(const Entry& entry) {
  for (Summary* counts : {&summary, &subjects[{entry.finding.property, entry.finding.subject}]}) {
    const int64_t moved = std::min(entry.count, counts->passed);
    counts->passed -= moved;
    counts->failed += moved;
  }
}

void Report::fail_also_on(const std::set<Kind>& kinds) {
  for (auto& [key, entry] : entries) {
    if (entry.status != Status::fresh || fails(entry) || !kinds.contains(entry.finding.kind))
      continue;
    count_as_failed(entry);
    grid = {};  // It does not know which of its cells had the note.
    entry.reproduce += fmt::format(" --fail-on {}", name(entry.finding.kind));
  }
  fail_on.insert(kinds.begin(), kinds.end());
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

std::string Report::trouble() const {
  if (stopped) return stop_reason;
  if (exit_status() == ExitStatus::bad_input) return "no case was run";
  if (summary.cases > 0 && summary.skipped == summary.cases)
    return "every case was skipped, so nothing was checked";
  return unchecked_subject(*this);
}

std::vector<const Entry*> Report::ranked() const {
  std::vector<const Entry*> all;
  all.reserve(entries.size());
  for (const auto& [key, entry] : entries) all.push_back(&entry);
  std::stable_sort(all.begin(), all.end(),
                   [](const Entry* a, const Entry* b) { return a->priority < b->priority; });
  return all;
}

std::vector<const Entry*> Report::failing() const {
  std::vector<const Entry*> found = ranked();
  std::erase_if(found, [&](const Entry* entry) { return !fails(*entry); });
  return found;
}

ExitStatus Report::exit_status() const {
  if (stopped) return *stopped;
  // A campaign may have fewer cases than parts.
  if (summary.cases == 0 && !(shard && !shard->campaign.empty())) return ExitStatus::bad_input;
  if (summary.cases > 0 && summary.skipped == summary.cases) return ExitStatus::cannot_run;
  if (!unchecked_subject(*this).empty()) return ExitStatus::cannot_run;
  const bool failed = summary.failed > 0 || !stale.empty() || !failing().empty();
  return failed ? ExitStatus::failed : ExitStatus::passed;
}

}  // namespace rankcheck
