#include "reports/publisher.h"

#include <unistd.h>

#include <fstream>

#include "reports/condition.h"
#include "reports/github.h"
#include "reports/html/page.h"
#include "reports/junit.h"
#include "reports/report_json.h"
#include "reports/terminal.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

std::string_view environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

}  // namespace

bool is_terminal(int descriptor) {
  return isatty(descriptor) != 0 && environment("TERM") != "dumb";
}

void print_error(std::string_view message) {
  std::fputs(fmt::format("error: {}\n", printable(message)).c_str(), stderr);
}

Publisher::Publisher(Destinations destinations, NamedFiles other) : to_(std::move(destinations)) {
  if (to_.update_baseline && to_.baseline.empty())
    throw BadInput("--update-baseline needs --baseline FILE");
  other.outputs.insert(other.outputs.end(), {to_.json, to_.junit, to_.html, to_.markdown});
  (to_.update_baseline ? other.outputs : other.inputs).push_back(to_.baseline);
  require_separate(other);
  if (to_.baseline.empty()) return;
  const bool starts_anew = to_.update_baseline && !std::filesystem::exists(to_.baseline);
  baseline_ =
      starts_anew ? Baseline{to_.baseline} : Baseline::parse(to_.baseline, read_file(to_.baseline));
}

void Publisher::apply_baseline(Report& report, const Rerun& rerun) {
  baseline_->withdraw_others(report);
  if (!report.stopped) {
    std::vector<Baseline::Known> unseen = baseline_->unseen(report);
    Report again = rerun && !unseen.empty() ? rerun(unseen, baseline_->file) : Report();
    if (again.stopped) report.stop(*again.stopped, again.stop_reason);
    for (const Baseline::Known& known : unseen) {
      if (!again.stopped && !again.entries.contains({known.id, Status::fresh}))
        report.stale.insert({known.id, baseline_->file});
    }
    for (auto& [key, entry] : again.entries) {
      entry.count = 0;
      if (report.fails(entry)) report.add(std::move(entry));
    }
  }
  if (to_.update_baseline && report.trouble().empty()) {
    // Nothing is excused, and nothing ceases to be stale, unless the file says so too.
    Baseline updated = *baseline_;
    updated.update(report);
    write_file(updated.file, updated.text());
    baseline_ = std::move(updated);
    report.stale.clear();
  }
}

void Publisher::write_files(Report& report, Pass pass) const {
  using Writer = std::string (*)(const Report&);
  const Writer json = [](const Report& of) { return pretty_json(report_json(of)); };
  // JSON last, so that it tells of any other that could not be written.
  for (const auto& [path, writer] :
       std::initializer_list<std::pair<std::string, Writer>>{{to_.html, html_text},
                                                             {to_.markdown, markdown_text},
                                                             {to_.junit, junit_text},
                                                             {to_.json, json}}) {
    try {
      if (!path.empty() && (pass == Pass::first || !is_stream(path)))
        write_file(path, writer(report));
    } catch (const CannotRun& error) {
      report.stop(ExitStatus::cannot_run, error.what());
    }
  }
}

ExitStatus Publisher::publish(Report& report, const Rerun& rerun) {
  if (report.grid.sweep && !report.shard && report.trouble().empty()) fit_conditions(report);
  if (baseline_) {
    try {
      apply_baseline(report, rerun);
    } catch (const BadInput& error) {
      report.stop(ExitStatus::bad_input, error.what());
    } catch (const CannotRun& error) {
      report.stop(ExitStatus::cannot_run, error.what());
    }
    baseline_->excuse(report);
  }
  // The files come first, in case standard output is a pipe that closes.
  const ExitStatus written = report.exit_status();
  write_files(report, Pass::first);
  const bool github = to_.github.value_or(environment("GITHUB_ACTIONS") == "true");
  if (const std::string summary(environment("GITHUB_STEP_SUMMARY")); github && !summary.empty()) {
    // The runner's file collects what every command of a step has to say.
    if (!(std::ofstream(summary, std::ios::app) << markdown_text(report) << std::flush)) {
      report.stop(ExitStatus::cannot_run, summary + ": cannot be written");
    }
  }
  const bool colour = is_terminal(STDOUT_FILENO) && environment("NO_COLOR").empty();
  const std::string text =
      (github ? github_annotations(report) : "") + terminal_text(report, {colour, to_.verbose});
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    report.stop(ExitStatus::cannot_run, "standard output cannot be written");
  }
  if (report.exit_status() != written) write_files(report, Pass::correction);
  if (!report.trouble().empty()) print_error(report.trouble());
  return report.exit_status();
}

}  // namespace rankcheck
