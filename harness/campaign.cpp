#include "harness/campaign.h"

#include "harness/interrupt.h"
#include "properties/rapidcheck/generator.h"
#include "properties/validate.h"
#include "reports/case_json.h"
#include "reports/report_json.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

class Campaign {
 public:
  Campaign(const Registry& registry, const CaseSource& source, const CampaignOptions& options)
      : registry_(registry),
        source_(source),
        options_(options),
        given_count_(std::ssize(source.given)) {
    report_.fail_on = options.fail_on;
  }

  Report run() && {
    const Clock::time_point start = Clock::now();
    judge_cases(0, given_count_, std::nullopt);
    std::optional<Clock::time_point> deadline;
    if (options_.time)
      deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(*options_.time);
    if (!report_.stopped) judge_cases(given_count_, source_.drawn_count, deadline);
    shrink_entries();
    report_.seconds = Seconds(Clock::now() - start).count();
    return std::move(report_);
  }

 private:
  LoadedCase case_at(int64_t index) const {
    return index < given_count_ ? source_.given[index]
                                : LoadedCase{source_.draw(index - given_count_), {index}};
  }

  /// Fewer than were asked for, if that many of the largest case would not fit in memory together.
  int jobs() const {
    double largest = 1;
    for (const LoadedCase& loaded : source_.given) {
      largest = std::max(
          largest, memory_needed_bytes(registry_.property(loaded.given.property), loaded.given));
    }
    const double fitting =
        std::max(1.0, static_cast<double>(memory_budget_bytes()) / (2 * largest));
    return static_cast<int>(std::min<double>(options_.jobs, fitting));
  }

  void show_progress(std::string_view activity) const {
    if (options_.progress) options_.progress(report_, activity);
  }

  void note_interrupt() {
    if (interrupt_count() > 0) report_.stop(ExitStatus::interrupted, "interrupted");
  }

  /// Returns whether the case showed something that this job had not yet seen.
  bool judge_case(const LoadedCase& loaded, Report& news, std::set<std::string>& seen) const {
    const auto& [given, origin] = loaded;
    const Property& property = registry_.property(given.property);
    try {
      Verdict verdict = options_.evaluator(property, given);
      const bool unseen = verdict.finding && seen.insert(verdict.finding->id()).second;
      news.add(given, property.traits(given), std::move(verdict), origin);
      return unseen;
    } catch (const BadInput& error) {
      news.stop(ExitStatus::bad_input, fmt::format("{}: {}", origin.place(), error.what()));
    } catch (const std::exception& error) {
      news.stop(ExitStatus::cannot_run, fmt::format("{}: {}", origin.place(), error.what()));
    }
    return true;
  }

  void judge_cases(int64_t first, int64_t count, std::optional<Clock::time_point> deadline) {
    const Report blank{.fail_on = options_.fail_on};
    Report news = blank;
    std::set<std::string> seen;
    JobPlan plan{count, jobs(), deadline};
    plan.work = [&](int64_t task) {
      const int64_t index = first + task;
      return index < given_count_ ? judge_case(source_.given[index], news, seen)
                                  : judge_case(case_at(index), news, seen);
    };
    plan.take_news = [&] { return json_text(report_json(std::exchange(news, blank))); };
    plan.receive = [&](std::string_view line) {
      report_.merge(read_report(Field(parse_json(line))));
    };
    plan.keep_going = [&] {
      show_progress(first < given_count_ ? "checking" : "searching");
      note_interrupt();
      return !report_.stopped;
    };
    if (const std::optional<LostTask> lost = run_jobs(plan)) {
      const LoadedCase loaded = case_at(first + lost->task);
      report_.stop(ExitStatus::cannot_run,
                   fmt::format("{}: the process that ran it ended with {}; to repeat that: {}",
                               loaded.origin.place(), lost->cause,
                               reproduce_command(case_json(loaded.given), loaded.origin)));
    }
  }

  std::string reproduce_command(const Json& written, const Origin& origin) const {
    // Linux allows one argument 128 KiB.
    constexpr size_t longest_argument = 100000;
    const std::string text = json_text(written);
    if (text.size() > longest_argument && !origin.file.empty()) {
      return fmt::format("{} {}", options_.reproduce_with, shell_word(origin.file));
    }
    return fmt::format("{} --case {}", options_.reproduce_with, shell_word(text));
  }

  void attach_case(Entry& entry, const Case& shown) const {
    entry.shrunk_case = case_json(shown);
    entry.reproduce = reproduce_command(entry.shrunk_case, entry.origins[0]);
    if (is_note(entry.finding.kind) && report_.fails(entry)) {
      entry.reproduce += fmt::format(" --fail-on {}", name(entry.finding.kind));
    }
  }

  /// The case that an entry starts from. Recorded outputs stay only where they are the finding.
  Case first_case(const Entry& entry) const {
    Case given = case_at(entry.origins[0].index).given;
    given.expect.clear();
    return entry.finding.kind == Kind::backend_mismatch && !given.outputs.empty()
               ? given
               : stripped(std::move(given));
  }

  Entry shrunk(Entry entry) const {
    Case smallest = first_case(entry);
    // Nothing here can say what the hardware would have given for a smaller case.
    if (smallest.outputs.empty()) {
      const Property& property = registry_.property(smallest.property);
      SameFinding same(
          property, smallest, entry.finding,
          options_.shrink_with ? options_.shrink_with(entry.finding) : options_.evaluator);
      smallest =
          rc::shrinkable::findLocalMin(shrinkable_case(property, smallest), std::ref(same)).first;
      if (entry.origins[0].file.empty()) {
        entry.finding = same.finding();
      } else if (same.finding().message != entry.finding.message) {
        entry.shrunk = same.finding();
      }
    }
    attach_case(entry, smallest);
    return entry;
  }

  void shrink_entries() {
    constexpr std::chrono::seconds time_after_interrupt(1);
    std::vector<Entry*> entries;
    for (auto& [key, entry] : report_.entries) entries.push_back(&entry);
    std::stable_partition(entries.begin(), entries.end(),
                          [&](const Entry* entry) { return report_.fails(*entry); });
    const int interrupts_before = interrupt_count();
    const Clock::time_point start = Clock::now();
    Json news = Json::array();
    JobPlan plan{
        report_.stopped == ExitStatus::cannot_run && options_.jobs == 0 ? 0 : std::ssize(entries),
        jobs()};
    plan.work = [&](int64_t task) {
      news.push_back({task, entry_json(shrunk(*entries[task]))});
      return true;
    };
    plan.take_news = [&] { return json_text(std::exchange(news, Json::array())); };
    plan.receive = [&](std::string_view line) {
      for (const Json& item : parse_json(line))
        *entries[item[0].get<size_t>()] = read_entry(Field(item[1]));
    };
    plan.keep_going = [&] {
      show_progress("shrinking");
      note_interrupt();
      return interrupt_count() == interrupts_before &&
             (interrupts_before == 0 || Clock::now() - start < time_after_interrupt);
    };
    if (const std::optional<LostTask> lost = run_jobs(plan)) {
      report_.stop(ExitStatus::cannot_run,
                   fmt::format("the process that was shrinking {} ended with {}",
                               entries[lost->task]->finding.id(), lost->cause));
    }
    for (Entry* entry : entries) {
      if (entry->shrunk_case.is_null()) attach_case(*entry, first_case(*entry));
    }
  }

  const Registry& registry_;
  const CaseSource& source_;
  const CampaignOptions& options_;
  int64_t given_count_;
  Report report_;
};

}  // namespace

Report run_campaign(const Registry& registry, const CaseSource& source,
                    const CampaignOptions& options) {
  return Campaign(registry, source, options).run();
}

}  // namespace rankcheck
