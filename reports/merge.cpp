#include "reports/merge.h"

#include "local_tensor/group.h"
#include "properties/validate.h"
#include "reports/files.h"
#include "reports/report_json.h"

namespace rankcheck {
namespace {

/// Puts the parts of one campaign back together.
class PartJoiner {
 public:
  bool empty() const { return files_.empty(); }

  void add(const std::string& file, Report part) {
    const Shard shard = *part.shard;
    const auto campaign = [](const Report& of) {
      return std::tie(of.command, of.backend, of.seed, of.fail_on, of.grid.sweep, of.shard->count,
                      of.shard->campaign);
    };
    if (!empty() && campaign(part) != campaign(whole_)) {
      throw BadInput("{} and {} are parts of different campaigns", files_.begin()->second, file);
    }
    if (const auto [other, added] = files_.emplace(shard.index, file); !added) {
      throw BadInput("{} and {} are both part {}", other->second, file, shard.index);
    }
    if (files_.size() == 1) {
      whole_ = std::move(part);
    } else {
      whole_.seconds = std::max(whole_.seconds, part.seconds);
      whole_.merge(std::move(part));
    }
  }

  Report finish() && {
    std::vector<int> missing;
    for (int index = 0; index < whole_.shard->count; ++index) {
      if (!files_.contains(index)) missing.push_back(index);
    }
    if (!missing.empty()) {
      whole_.stop(ExitStatus::cannot_run,
                  fmt::format("of the {} parts, these are missing: {}", whole_.shard->count,
                              rank_list_text(missing)));
    }
    whole_.shard.reset();
    // What one part missed, another may have found.
    std::erase_if(whole_.stale, [&](const Stale& stale) {
      return whole_.entries.contains({stale.id, Status::known});
    });
    return std::move(whole_);
  }

 private:
  Report whole_;
  std::map<int, std::string> files_;
};

/// A report has one `fail_on`, which must leave every run's verdict as it was.
void require_same_verdicts(const std::vector<Report>& runs) {
  std::set<Kind> failing;
  for (const Report& run : runs) failing.insert(run.fail_on.begin(), run.fail_on.end());
  for (const Report& run : runs) {
    for (const auto& [key, entry] : run.entries) {
      const Kind kind = entry.finding.kind;
      if (entry.status != Status::fresh || run.fails(entry) || !failing.contains(kind)) continue;
      throw BadInput(
          "{0} passed in one run, but another was made with --fail-on {1}; give --fail-on {1} here "
          "too, or keep the reports apart",
          key.first, name(kind));
    }
  }
}

/// A command's own answer, such as the safe world sizes, holds for its run and not for the sum.
void drop_conflicting_answers(std::vector<Report>& runs) {
  std::map<std::string, Json> first;
  std::set<std::string> conflicting;
  for (const Report& run : runs) {
    for (const auto& [key, answer] : run.extra.items()) {
      if (first.try_emplace(key, answer).first->second != answer) conflicting.insert(key);
    }
  }
  for (Report& run : runs) {
    for (const std::string& key : conflicting) run.extra.erase(key);
  }
}

}  // namespace

Report merge_report_files(const std::vector<std::string>& files, const std::set<Kind>& fail_on) {
  std::vector<Report> runs;
  PartJoiner parts;
  for (const std::string& file : files) {
    const std::string text = read_file(file);
    Report report = under_key(file, [&] { return read_report(Field(parse_json(text))); });
    report.shard ? parts.add(file, std::move(report)) : runs.push_back(std::move(report));
  }
  if (!parts.empty()) runs.push_back(std::move(parts).finish());
  for (Report& run : runs) run.fail_also_on(fail_on);
  require_same_verdicts(runs);
  drop_conflicting_answers(runs);
  Report whole = std::move(runs.at(0));
  for (Report& run : std::span(runs).subspan(1)) {
    // Among others, a run that checked nothing would otherwise go unnoticed.
    for (Report* each : {&whole, &run}) {
      if (!each->trouble().empty()) each->stop(each->exit_status(), each->trouble());
    }
    if (run.command != whole.command) whole.command = "report";
    if (run.seed != whole.seed) whole.seed.reset();
    if (whole.backend.find(run.backend) == std::string::npos) whole.backend += ", " + run.backend;
    whole.append(std::move(run));
  }
  return whole;
}

}  // namespace rankcheck
