#include "harness/campaign.h"

#include "harness/interrupt.h"
#include "harness/shrinking.h"
#include "local_tensor/memory_budget.h"
#include "properties/seeded.h"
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
    report_.shard = options.shard;
    if (report_.shard) report_.shard->campaign = digest();
  }

  Report run() && {
    const Clock::time_point start = Clock::now();
    try {
      judge_all();
      shrink_entries();
    } catch (const CannotRun& error) {
      report_.stop(ExitStatus::cannot_run, error.what());
    }
    for (auto& [key, entry] : report_.entries) {
      if (entry.shrunk_case.empty()) attach_case(entry, first_case_of(entry), options_);
    }
    report_.seconds = Seconds(Clock::now() - start).count();
    return std::move(report_);
  }

 private:
  void judge_all() {
    const Shard shard = options_.shard.value_or(Shard{});
    // A search's given cases are a corpus that may grow between its parts, so they are not divided.
    if (source_.drawn_count == 0 || shard.index == 0) {
      judge_cases(/*drawn=*/false, source_.drawn_count == 0 ? shard : Shard{}, std::nullopt);
    }
    std::optional<Clock::time_point> deadline;
    if (options_.time)
      deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(*options_.time);
    if (!report_.stopped) judge_cases(/*drawn=*/true, shard, deadline);
  }

  LoadedCase case_at(bool drawn, int64_t index) const {
    if (!drawn) return source_.given[index];
    LoadedCase made{source_.draw(index), {index}};
    if (source_.place) source_.place(index, made.origin);
    return made;
  }

  /// Of drawn cases, a sample from both ends shows every option that decides them. Another version
  /// may judge them otherwise.
  std::string digest() const {
    constexpr int64_t sample = 128;
    const bool drawn = source_.drawn_count > 0;
    const int64_t count = drawn ? source_.drawn_count : given_count_;
    uint64_t hash = stable_hash(version(), count);
    for (int64_t index = 0; index < count; ++index) {
      if (drawn && index == sample) index = std::max(index, count - sample);
      hash = stable_hash(json_text(case_json(case_at(drawn, index).given)), hash);
    }
    return count == 0 ? "" : fmt::format("{:016x}", hash);
  }

  /// Fewer than were asked for, if that many of the largest case would not fit in memory together.
  int jobs() const {
    double largest = std::max(1.0, source_.largest_drawn_bytes);
    for (const LoadedCase& loaded : source_.given) {
      largest = std::max(
          largest, memory_needed_bytes(registry_.property(loaded.given.property), loaded.given));
    }
    const double fitting =
        std::max(1.0, static_cast<double>(memory_budget_bytes()) / (2 * largest));
    return static_cast<int>(std::min<double>(options_.jobs, fitting));
  }

  bool keep_going(std::string_view activity) {
    if (options_.progress) options_.progress(report_, activity);
    if (interrupt_count() > 0) report_.stop(ExitStatus::interrupted, "interrupted");
    return !report_.stopped;
  }

  /// A user's subject runs in the job itself until it has cost one, and from then on in a process
  /// for each case.
  Verdict evaluate_guarded(const Property& property, const Case& given, bool drawn) {
    if (property.subject(given.subject).role != Subject::Role::user)
      return options_.evaluator(property, given);
    const bool in_job = options_.jobs > 0;
    const auto suspect = suspects_.find({given.property, given.subject});
    if (suspect == suspects_.end() && in_job) {
      const CaseTimer timer(property, given, options_.case_timeout);
      return options_.evaluator(property, given);
    }
    const Seconds timeout =
        suspect != suspects_.end() && drawn ? suspect->second : options_.case_timeout;
    Verdict verdict =
        evaluate_contained(in_job ? options_.evaluator : evaluate, property, given, timeout);
    if (!verdict.finding || !is_death(*verdict.finding))
      return in_job ? verdict : options_.evaluator(property, given);
    if (is_endless_loop(*verdict.finding) && timeout < options_.case_timeout)
      return {.notes = {hurried_note(given, timeout)}, .incomplete = true};
    suspect_subject(*verdict.finding);
    return verdict;
  }

  void suspect_subject(const Finding& death) {
    Seconds& timeout =
        suspects_.try_emplace({death.property, death.subject}, options_.case_timeout).first->second;
    if (is_endless_loop(death)) timeout = hurried_timeout(options_.case_timeout);
  }

  /// Adds to `report` the verdict that `judge` gives, or the reason that it gave none.
  void add_case(const LoadedCase& loaded, Report& report,
                const std::function<Verdict(const Property&)>& judge) const {
    const auto& [given, origin] = loaded;
    const Property& property = registry_.property(given.property);
    try {
      report.add(given, property.traits(given), judge(property), origin);
    } catch (const BadInput& error) {
      report.stop(ExitStatus::bad_input, fmt::format("{}: {}", origin.place(), error.what()));
    } catch (const std::exception& error) {
      report.stop(ExitStatus::cannot_run, fmt::format("{}: {}", origin.place(), error.what()));
    }
  }

  void lose_case(const LoadedCase& loaded, int wait_status) {
    add_case(loaded, report_, [&](const Property& property) {
      const Finding death = death_finding(loaded.given, wait_status);
      if (property.subject(death.subject).role != Subject::Role::user) {
        throw CannotRun("{}, which is a fault of rankcheck's own; the case is {:.2000}",
                        death.message, json_text(case_json(loaded.given)));
      }
      suspect_subject(death);
      return Verdict{death};
    });
  }

  void judge_cases(bool drawn, const Shard& shard, std::optional<Clock::time_point> deadline) {
    const int64_t count = drawn ? source_.drawn_count : given_count_;
    // Each part takes one case of every round. Which one varies, or a part could get a single
    // subject.
    const auto index_of = [&](int64_t round) {
      return round * shard.count +
             static_cast<int64_t>((mix64(round) % shard.count + shard.index) % shard.count);
    };
    const Report blank{.fail_on = options_.fail_on};
    Report news = blank;
    std::set<std::string> seen;
    JobPlan plan{ceil_divide(count, shard.count), jobs(), deadline};
    plan.work = [&](int64_t round) {
      const int64_t index = index_of(round);
      bool unseen = false;
      const auto judge = [&](const LoadedCase& loaded) {
        add_case(loaded, news, [&](const Property& property) {
          Verdict verdict = evaluate_guarded(property, loaded.given, drawn);
          unseen = verdict.finding && seen.insert(verdict.finding->id()).second;
          return verdict;
        });
      };
      if (index < count) drawn ? judge(case_at(drawn, index)) : judge(source_.given[index]);
      return unseen || news.stopped.has_value();
    };
    plan.take_news = [&] { return json_text(report_json(std::exchange(news, blank))); };
    plan.receive = [&](std::string_view line) {
      report_.merge(read_report(Field(parse_json(line))));
    };
    plan.keep_going = [&] { return keep_going(drawn ? "searching" : "checking"); };
    plan.lose = [&](int64_t round, int wait_status) {
      lose_case(case_at(drawn, index_of(round)), wait_status);
    };
    run_jobs(plan);
  }

  Case first_case_of(const Entry& entry) const {
    const auto [drawn, index] = entry.origins[0].position();
    return first_case(entry, case_at(drawn, index).given);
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
    const bool backend_lost = report_.stopped == ExitStatus::cannot_run && options_.jobs == 0;
    JobPlan plan{backend_lost || !options_.shrinks ? 0 : std::ssize(entries), jobs()};
    plan.work = [&](int64_t task) {
      Entry entry = *entries[task];
      const Case first = first_case_of(entry);
      shrink_entry(entry, registry_.property(first.property), first, options_);
      news.push_back({task, entry_json(entry)});
      return true;
    };
    plan.take_news = [&] { return json_text(std::exchange(news, Json::array())); };
    plan.receive = [&](std::string_view line) {
      for (const Json& item : parse_json(line))
        *entries[item[0].get<size_t>()] = read_entry(Field(item[1]));
    };
    plan.keep_going = [&] {
      keep_going("shrinking");
      return interrupt_count() == interrupts_before &&
             (interrupts_before == 0 || Clock::now() - start < time_after_interrupt);
    };
    plan.lose = [&](int64_t task, int wait_status) {
      report_.stop(ExitStatus::cannot_run,
                   fmt::format("the process that was shrinking {} ended with {}",
                               entries[task]->finding.id(), wait_status_text(wait_status)));
    };
    run_jobs(plan);
  }

  const Registry& registry_;
  const CaseSource& source_;
  const CampaignOptions& options_;
  int64_t given_count_;
  Report report_;
  /// The subjects that have ended a process, and the time that their drawn cases now get.
  std::map<std::pair<std::string, std::string>, Seconds> suspects_;
};

}  // namespace

Report run_campaign(const Registry& registry, const CaseSource& source,
                    const CampaignOptions& options) {
  return Campaign(registry, source, options).run();
}

}  // namespace rankcheck
