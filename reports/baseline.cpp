#include "reports/baseline.h"

#include "properties/validate.h"

namespace rankcheck {
namespace {

Baseline::Known read_known(const Field& field) {
  field.allow_keys({"id", "reason", "link", "case"});
  // A note on Python code may have null for its case.
  const bool is_null = field.json().contains("case") && !field.find("case");
  Baseline::Known known{field.at("id").text(), is_null ? Json::object() : field.at("case").json()};
  if (const auto reason = field.find("reason")) known.reason = reason->text();
  if (const auto link = field.find("link")) known.link = link->text();
  return known;
}

/// Moves `count` cases from failed to passed, but for the `still_failing` that other findings hold.
void excuse_cases(Summary& summary, int64_t count, int64_t still_failing) {
  count = std::clamp<int64_t>(summary.failed - still_failing, 0, count);
  summary.failed -= count;
  summary.passed += count;
}

}  // namespace

Baseline Baseline::parse(const std::string& file, std::string_view text) {
  Baseline baseline{file};
  under_key(file, [&] {
    const Json json = parse_json(text);
    const Field root(json);
    root.require_format(baseline_format);
    root.allow_keys({"format", "entries"});
    for (Known& known : root.at("entries").items<std::vector<Known>>(read_known)) {
      const std::string id = known.id;
      if (!baseline.entries.emplace(id, std::move(known)).second)
        throw BadInput("entries: {} is listed twice", id);
    }
  });
  return baseline;
}

std::string Baseline::text() const {
  Json list = Json::array();
  for (const auto& [id, known] : entries) {
    list.push_back(
        {{"id", id}, {"reason", known.reason}, {"link", known.link}, {"case", known.shrunk_case}});
  }
  return pretty_json({{"format", baseline_format}, {"entries", std::move(list)}});
}

void Baseline::withdraw_others(Report& report) const {
  std::erase_if(report.stale, [&](const Stale& stale) { return !entries.contains(stale.id); });
  std::vector<Report::Key> unlisted;
  for (const auto& [key, entry] : report.entries) {
    if (entry.status == Status::known && !entries.contains(key.first)) unlisted.push_back(key);
  }
  for (const Report::Key& key : unlisted) {
    Entry entry = std::move(report.entries.extract(key).mapped());
    entry.status = Status::fresh;
    entry.reason = entry.link = "";
    report.count_as_failed(entry);
    report.add(std::move(entry));
  }
}

std::vector<Baseline::Known> Baseline::unseen(const Report& report) const {
  std::vector<Known> missing;
  for (const auto& [names, counts] : report.subjects) {
    if (counts.skipped == counts.cases) continue;
    const std::string prefix = fmt::format("{}/{}/", names.first, names.second);
    for (auto entry = entries.lower_bound(prefix);
         entry != entries.end() && entry->first.starts_with(prefix); ++entry) {
      const auto seen = report.entries.lower_bound({entry->first, Status{}});
      const bool found = seen != report.entries.end() && seen->first.first == entry->first;
      if (!found && !report.stale.contains({entry->first})) missing.push_back(entry->second);
    }
  }
  return missing;
}

void Baseline::update(const Report& report) {
  for (const Stale& stale : report.stale) entries.erase(stale.id);
  for (const Entry* entry : report.failing()) {
    Known& known = entries[entry->finding.id()];
    known.id = entry->finding.id();
    known.shrunk_case = entry->shrunk_case;
  }
}

void Baseline::excuse(Report& report) const {
  std::vector<Entry> excused;
  int64_t still_failing = std::ssize(report.unmet);
  for (const Entry* entry : report.failing()) {
    const auto known = entries.find(entry->finding.id());
    if (known == entries.end()) {
      still_failing = std::max(still_failing, entry->count);
      continue;
    }
    Entry& taken = excused.emplace_back(
        std::move(report.entries.extract({known->first, Status::fresh}).mapped()));
    taken.status = Status::known;
    taken.reason = known->second.reason;
    taken.link = known->second.link;
  }
  for (Entry& entry : excused) {
    excuse_cases(report.summary, entry.count, still_failing);
    const auto subject = report.subjects.find({entry.finding.property, entry.finding.subject});
    if (subject != report.subjects.end()) excuse_cases(subject->second, entry.count, 0);
    report.add(std::move(entry));
  }
}

}  // namespace rankcheck
