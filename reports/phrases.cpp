#include "reports/phrases.h"

#include "properties/judge/compare.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

std::string kinds_text(const std::vector<Kind>& kinds, std::string_view separator) {
  std::vector<std::string_view> names;
  names.reserve(kinds.size());
  for (const Kind kind : kinds) names.push_back(name(kind));
  return names.empty() ? "nothing" : fmt::to_string(fmt::join(names, separator));
}

std::string condition_text(const std::string& condition) {
  if (condition.empty()) return "no short condition fits the failing cases";
  if (condition == "0") return "no combination fails";
  return condition == "1" ? "every combination fails" : "fails exactly where " + condition;
}

}  // namespace

std::string origin_text(const Origin& origin) {
  return origin.name.empty() ? origin.place() : fmt::format("{} ({})", origin.place(), origin.name);
}

std::string unmet_text(const Unmet& unmet) {
  return fmt::format("expected {}, but found {}", kinds_text(unmet.expected, " or "),
                     kinds_text(unmet.found, " and "));
}

std::string stale_text(const Stale& stale) {
  return fmt::format(
      "{} is in the baseline but no longer shows; remove it, or run with --update-baseline",
      stale.id);
}

std::string counts_text(const Summary& summary) {
  return fmt::format("{} passed, {} failed, {} skipped", summary.passed, summary.failed,
                     summary.skipped);
}

std::string coverage_text(const Report& report) {
  const Summary& summary = report.summary;
  const auto percent = [&](int64_t count) {
    return 100.0 * static_cast<double>(count) /
           static_cast<double>(std::max<int64_t>(summary.cases, 1));
  };
  std::string text =
      fmt::format("{} in {:.2f} s{}", count_text(summary.cases, "case"), report.seconds,
                  report.seed ? fmt::format(" from seed {}", *report.seed) : "");
  // A script's tensors are not looked at.
  if (report.command == "torch-run") return text;
  return text + fmt::format(": {:.1f}% uneven, {:.1f}% with an empty shard, {:.1f}% non-finite",
                            percent(summary.uneven), percent(summary.empty_shard),
                            percent(summary.nonfinite));
}

std::vector<std::string> remarks(const Report& report) {
  std::vector<std::string> all;
  for (const Json& replay : report.replays) {
    for (const Json& remark : replay["remarks"]) all.push_back(remark.get<std::string>());
  }
  if (report.profiles.contains(Profile::Base::nccl)) {
    all.emplace_back(
        "the nccl profile is a model, confirmed on ranks that shared one GPU but not on several "
        "GPUs");
  }
  if (report.shard) {
    all.push_back(fmt::format("this is part {} of {}; `rankcheck report` merges the parts",
                              report.shard->index, report.shard->count));
  }
  if (report.grid.left_out > 0) {
    all.push_back(count_text(report.grid.left_out, "combination") +
                  " left out, since the property does not take them");
  }
  if (report.grid.condition) all.push_back(condition_text(*report.grid.condition));
  for (const auto& [key, entry] : report.entries) {
    if (entry.condition.empty() || entry.condition == report.grid.condition) continue;
    all.push_back(fmt::format("{} where {}", key.first, entry.condition));
  }
  return all;
}

std::string details_text(const Entry& entry) {
  std::string text = table_text(entry.finding.table, "");
  for (const auto& [order, result, tree] : entry.finding.orders) {
    text += fmt::format("{} gives {}\n", printable(order), to_string(result));
  }
  return text + fmt::format("id: {}\nfirst in: {}\nreproduce: {}\n", printable(entry.finding.id()),
                            printable(origin_text(entry.origins[0])), printable(entry.reproduce));
}

}  // namespace rankcheck
