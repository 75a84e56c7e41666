#include "harness/cli/judging.h"

#include <unistd.h>

#include "harness/builtin_corpus.h"
#include "properties/validate.h"
#include "reports/case_json.h"
#include "reports/option_values.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

constexpr std::string_view clear_line = "\r\x1b[K";

/// One line that rewrites itself, from the moment that a run is long enough to wonder about.
class ProgressLine {
 public:
  void operator()(const Report& report, std::string_view activity) {
    const Clock::time_point now = Clock::now();
    if (now < next_) return;
    next_ = now + std::chrono::milliseconds(100);
    const auto failing = std::ssize(report.failing());
    fmt::print(stderr, "{}{}: {} in {:.0f} s, {}", clear_line, activity,
               count_text(report.summary.cases, "case"), Seconds(now - start_).count(),
               count_text(failing, "new finding"));
  }

 private:
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = start_ + std::chrono::milliseconds(500);
};

/// A mismatch with a recording has the backend's bits in its case.
bool needs_backend(const Baseline::Known& known) {
  return known.id.find("/backend-mismatch/") != std::string::npos &&
         !Field(known.shrunk_case).find("outputs");
}

}  // namespace

void CaseArguments::add_to(CLI::App& command) {
  command.add_option("paths", paths_, "Case files (.json, .jsonl) and folders of them")
      ->type_name("PATH");
  command.add_option("--case", inline_cases_, "A case, written out")
      ->type_name("JSON")
      ->allow_extra_args(false);
}

CaseLoader CaseArguments::load(const Registry& registry) const {
  CaseLoader loader(registry);
  for (const std::string& path : paths_) {
    if (loader.add_path(path) == 0)
      throw BadInput("{}: has no cases; it holds no .json or .jsonl file", path);
  }
  for (const std::string& text : inline_cases_) loader.add_text("--case", text);
  if (paths_.empty() && inline_cases_.empty()) {
    for (const auto& [path, text] : builtin_corpus()) loader.add_text(std::string(path), text);
  }
  return loader;
}

void Judging::add_to(CLI::App& command, Split split) {
  command_ = &command;
  split_ = split;
  const auto add = [&](const char* option, auto& value, const char* type, const char* help) {
    return command.add_option(option, value, help)->type_name(type)->group("Judging and reports");
  };
  const auto flag = [&](const char* option, auto& value, const char* help) {
    command.add_flag(option, value, help)->group("Judging and reports");
  };
  add("--report", destinations_.json, "FILE", "Write the JSON report here");
  add("--junit", destinations_.junit, "FILE", "Write JUnit XML here");
  add("--html", destinations_.html, "FILE", "Write an HTML report here");
  add("--markdown", destinations_.markdown, "FILE", "Write a summary in Markdown here");
  add("--baseline", destinations_.baseline, "FILE",
      "Pass the findings listed here, and fail if one is gone");
  flag("--update-baseline", destinations_.update_baseline,
       "Make the baseline list what this run finds");
  add("--fail-on", fail_on_, "KIND", "Fail on these notes too")
      ->delimiter(',')
      ->allow_extra_args(false);
  flag("--github,!--no-github", github_votes_,
       "Annotate and write the step summary; on under GitHub Actions");
  add("-j,--jobs", jobs_, "N", "Processes to run; by default one per core");
  if (split == Split::allowed)
    add("--shard", shard_, "I/N", "Run only this part; under mpirun, srun or torchrun, the rank's");
  add("--case-timeout", case_timeout_, "TIME",
      "When a subject of one's own counts as endless; by default 5s");
  flag("-v,--verbose", destinations_.verbose, "Show notes and expected findings in full");
}

CampaignOptions Judging::campaign_options(const Session& session, NamedFiles files) {
  constexpr int most_jobs = 1024;
  options_.jobs = jobs_.empty() ? available_cores()
                                : static_cast<int>(parse_count("--jobs", jobs_, 1, most_jobs));
  for (const std::string& kind : fail_on_) {
    options_.fail_on.insert(under_key("--fail-on", [&] { return parse_kind(kind); }));
  }
  if (!case_timeout_.empty())
    options_.case_timeout = parse_duration("--case-timeout", case_timeout_);
  options_.reproduce_with = shell_word(session.program) + " check";
  if (is_terminal(STDERR_FILENO)) options_.progress = ProgressLine();

  // On a real backend, a launcher's ranks are the ranks of each case instead.
  const CLI::Option* backend = command_->get_option_no_throw("--backend");
  if (split_ == Split::allowed && shard_.empty() && (backend == nullptr || backend->empty()))
    launched_ = LaunchedPart::find(destinations_);
  if (launched_) options_.shard = launched_->shard();
  if (!shard_.empty()) options_.shard = parse_shard(shard_);
  if (options_.shard && options_.shard->count == 1) options_.shard.reset();
  if (options_.shard && destinations_.update_baseline) {
    throw BadInput(
        "--update-baseline: one part cannot tell what is gone; give it to `report` with all parts");
  }
  if (github_votes_ != 0) destinations_.github = github_votes_ > 0;
  publisher_.emplace(destinations_, std::move(files));
  if (launched_) launched_->begin();
  options_.illustrates = !destinations_.json.empty() || !destinations_.html.empty();
  return options_;
}

Report Judging::rerun(const Session& session, std::vector<Baseline::Known>& entries,
                      const std::string& file, const Replay& replay) const {
  std::vector<LoadedCase> simulated;
  std::vector<LoadedCase> replayed;
  const auto& properties = session.registry.properties();
  std::erase_if(entries, [&](const Baseline::Known& known) {
    const auto has_subject = [&](const auto& property) {
      return std::ranges::any_of(property->subjects(), [&](const Subject& subject) {
        return known.id.starts_with(fmt::format("{}/{}/", property->name(), subject.name));
      });
    };
    if (std::ranges::none_of(properties, has_subject)) {
      throw CannotRun(
          "{}: {} was not found, and this program lacks the subject to look for it; give the "
          "baseline to the program that made the report",
          file, known.id);
    }
    Case given = under_key(fmt::format("{}: the case of {}", file, known.id), [&] {
      Case read = read_case(Field(known.shrunk_case), session.registry);
      require_memory(session.registry.property(read.property), read);
      return read;
    });
    given.expect.clear();
    if (needs_backend(known) && !replay) return true;
    std::vector<LoadedCase>& list = needs_backend(known) ? replayed : simulated;
    list.push_back({std::move(given), {std::ssize(list), file}});
    return false;
  });
  CampaignOptions options = options_;
  options.shard.reset();
  options.shrinks = false;
  Report report = run_campaign(session.registry, {simulated}, options);
  if (replayed.empty()) return report;
  Report on_backend = replay({replayed}, options);
  // An entry whose case did not reach the backend may still hold.
  if (on_backend.summary.skipped > 0) std::erase_if(entries, needs_backend);
  report.append(std::move(on_backend));
  return report;
}

void Judging::finish(Session& session, Report& report, const Replay& replay) {
  if (is_terminal(STDERR_FILENO)) fmt::print(stderr, "{}", clear_line);
  options_.progress = {};
  if (launched_) launched_->require_the_others(report);
  session.status = publisher_->publish(
      report, [&](std::vector<Baseline::Known>& entries, const std::string& file) {
        return rerun(session, entries, file, replay);
      });
  if (launched_) launched_->end(session.status);
}

}  // namespace rankcheck
