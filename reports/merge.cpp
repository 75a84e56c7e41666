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

}  // namespace

Report merge_report_files(const std::vector<std::string>& files) {
  std::vector<Report> runs;
  PartJoiner parts;
  for (const std::string& file : files) {
    const std::string text = read_file(file);
    Report report = under_key(file, [&] { return read_report(Field(parse_json(text))); });
    report.shard ? parts.add(file, std::move(report)) : runs.push_back(std::move(report));
  }
  if (!parts.empty()) runs.push_back(std::move(parts).finish());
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
