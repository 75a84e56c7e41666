#include "harness/preflight/answer_text.h"

#include <algorithm>

#include "harness/preflight/figures.h"
#include "reports/text.h"

namespace rankcheck::preflight {
namespace {

std::string sizes_text(const std::vector<int64_t>& sizes) {
  return sizes.empty() ? "none" : numbers_text(sizes, ", ");
}

/// `812`, `1.2K`, `134.5M`
std::string amount_text(double amount) {
  constexpr std::array<std::string_view, 5> units = {"", "K", "M", "B", "T"};
  size_t unit = 0;
  for (; amount >= 1000 && unit + 1 < units.size(); ++unit) amount /= 1000;
  return fmt::format("{:.{}f}{}", amount, unit == 0 ? 0 : 1, units[unit]);
}

class AnswerWriter {
 public:
  AnswerWriter(const Answer& answer, bool verbose)
      : answer_(answer),
        survey_(answer.survey),
        totals_(answer.plan),
        safe_(safe_sizes(survey_)),
        verbose_(verbose) {}

  std::string write() && {
    if (verbose_ && survey_.worlds.size() > 1) write_worlds();
    text_ += '\n';
    write_job();
    if (const int64_t unlisted = count_unlisted(answer_); unlisted > 0) {
      line("unlisted",
           fmt::format("{}; each hazard lists its {} largest groups, and all are counted",
                       count_text(unlisted, "more problem"), Answer::max_listed));
    }
    survey_.worlds.size() == 1 ? write_one(survey_.worlds[0]) : write_range();
    if (answer_.other_tp_degrees) {
      line("--tp", fmt::format("{} breaks at any world size; degrees up to 64 that do not: {}",
                               answer_.plan.job.tp, sizes_text(*answer_.other_tp_degrees)));
    }
    return std::move(text_);
  }

 private:
  void line(std::string_view label, std::string_view text) {
    text_ += fmt::format("{:9} {}\n", label, printable(text));
  }

  std::string padding_text(const World& world) const {
    if (world.padding == 0) return "none";
    return fmt::format("{} elements, {:.2g}%", amount_text(world.padding),
                       100 * world.padding / totals_.elements);
  }

  static std::string hazards_text(const World& world) {
    std::vector<std::string> counts;
    for (size_t bit = 0; bit < hazard_names.size(); ++bit) {
      if (world.broken_by[bit] > 0)
        counts.push_back(fmt::format("{} {}", world.broken_by[bit], hazard_names[bit]));
    }
    return fmt::to_string(fmt::join(counts, ", "));
  }

  void write_job() {
    const Plan& plan = answer_.plan;
    const Job& job = plan.job;
    std::string text =
        fmt::format("{} with {} elements", count_text(totals_.parameters, "parameter"),
                    amount_text(totals_.elements));
    if (plan.skipped > 0) text += fmt::format("; {} skipped", count_text(plan.skipped, "tensor"));
    line("model", text);
    text =
        job.step() == 1 ? "FSDP over all ranks" : fmt::format("FSDP over world / {}", job.step());
    if (job.replicate > 1) text += fmt::format(", {} replicas", job.replicate);
    if (job.tp > 1) text += fmt::format(", {}-way tensor parallel on {}", job.tp, totals_.tp);
    if (job.float8) {
      text += fmt::format(", {} float8 on {}",
                          scaling_names[static_cast<size_t>(job.float8->scaling)], totals_.float8);
    }
    if (job.muon) text += fmt::format(", Muon on {}", totals_.muon);
    for (size_t bit = 0; bit < hazard_names.size(); ++bit) {
      if (job.allowed[bit]) text += fmt::format(", {} allowed", hazard_names[bit]);
    }
    line("job", text);
  }

  void write_one(const World& world) {
    constexpr size_t most_shown = 12;
    line("padding", padding_text(world));
    if (world.broken == 0) return line("answer", fmt::format("world size {} is safe", world.size));
    line("answer", fmt::format("world size {} breaks {}: {}", world.size,
                               count_text(world.broken, "parameter"), hazards_text(world)));
    if (answer_.other_tp_degrees) return;
    line("nearest", fmt::format("safe: {}", sizes_text(nearest_safe(survey_, safe_, world.size))));
    const std::vector<std::string>& repairs = answer_.repairs;
    if (repairs.empty()) {
      return line("repair",
                  "no placements make it safe; if your code handles a hazard, --allow it");
    }
    line("repair", "it is safe with");
    const size_t shown = verbose_ ? repairs.size() : std::min(repairs.size(), most_shown);
    for (size_t i = 0; i < shown; ++i) line("", "--placement " + shell_word(repairs[i]));
    if (shown < repairs.size())
      line("", fmt::format("and {} more; see --verbose or --report", repairs.size() - shown));
  }

  void write_range() {
    const World* worst = nullptr;
    for (const World& world : survey_.worlds) {
      if (world.broken == 0 && (worst == nullptr || world.padding > worst->padding)) worst = &world;
    }
    if (worst != nullptr) {
      line("padding", worst->padding == 0 ? "none at the safe sizes"
                                          : fmt::format("of the safe sizes, most at {}: {}",
                                                        worst->size, padding_text(*worst)));
    }
    line("safe", fmt::format("{} ({} of {} world sizes)", sizes_text(safe_), safe_.size(),
                             survey_.worlds.size()));
    if (safe_.empty() && !answer_.other_tp_degrees)
      line("nearest", "safe: " + sizes_text(nearest_safe(survey_, safe_, survey_.worlds[0].size)));
    const std::vector<int64_t> repairable = repairable_sizes(survey_);
    if (!repairable.empty()) {
      line("repair", fmt::format("other placements make these safe: {}; --world {} shows how",
                                 sizes_text(repairable), repairable[0]));
    }
  }

  void write_worlds() {
    Table table{{"world", "padding", "nearest safe", "parameters that break"}};
    for (const World& world : survey_.worlds) {
      const bool safe = world.broken == 0;
      table.rows.push_back({std::to_string(world.size), padding_text(world),
                            safe ? "" : sizes_text(nearest_safe(survey_, safe_, world.size)),
                            safe ? "none" : hazards_text(world)});
    }
    text_ += "\n" + table_text(table, "");
  }

  const Answer& answer_;
  const Survey& survey_;
  Totals totals_;
  std::vector<int64_t> safe_;
  bool verbose_;
  std::string text_;
};

}  // namespace

Table problem_table(const Answer& answer, std::span<const Problem* const> problems, size_t rows) {
  const size_t sizes = answer.survey.worlds.size();
  Table table{{"parameters", "shape", "shards", "works as"}};
  if (sizes > 1) table.columns = {"parameters", "shape", "breaks at", "shards there", "works as"};
  for (const Problem* problem : problems.first(std::min(rows, problems.size()))) {
    std::vector<std::string>& row = table.rows.emplace_back();
    row = {problem->group->pattern, to_string(problem->group->parameter.shape), problem->detail,
           problem->repair ? to_string(*problem->repair) : "-"};
    if (sizes == 1) continue;
    const size_t more = problem->worlds.size() - 1;
    row.insert(row.begin() + 2, std::to_string(problem->worlds[0]) +
                                    (more > 0 ? fmt::format(" and {} more", more) : ""));
  }
  if (problems.size() > rows) {
    table.rows.emplace_back(table.columns.size(), "...")[0] =
        fmt::format("{} more; see --verbose", problems.size() - rows);
  }
  return table;
}

std::string answer_text(const Answer& answer, bool verbose) {
  return AnswerWriter(answer, verbose).write();
}

}  // namespace rankcheck::preflight
