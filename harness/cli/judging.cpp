#include "harness/cli/judging.h"

#include <unistd.h>

#include "harness/builtin_corpus.h"
#include "harness/cli/values.h"
#include "properties/validate.h"
#include "reports/files.h"
#include "reports/report_json.h"
#include "reports/terminal.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

constexpr std::string_view clear_line = "\r\x1b[K";

bool is_terminal(int descriptor) {
  const char* type = std::getenv("TERM");
  return isatty(descriptor) != 0 && (type == nullptr || std::string_view(type) != "dumb");
}

/// One line that rewrites itself, from the moment that a run is long enough to wonder about.
class ProgressLine {
 public:
  void operator()(const Report& report, std::string_view activity) {
    const Clock::time_point now = Clock::now();
    if (now < next_) return;
    next_ = now + std::chrono::milliseconds(100);
    const auto failing =
        std::count_if(report.entries.begin(), report.entries.end(),
                      [&](const auto& entry) { return report.fails(entry.second); });
    fmt::print(stderr, "{}{}: {} in {:.0f} s, {}", clear_line, activity,
               count_text(report.summary.cases, "case"), Seconds(now - start_).count(),
               count_text(failing, "new finding"));
  }

 private:
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = start_ + std::chrono::milliseconds(500);
};

}  // namespace

void require_output_file(std::string_view option, const std::string& path,
                         std::span<const LoadedCase> given) {
  if (path.empty()) return;
  require_writable(path);
  for (size_t i = 0; i < given.size(); ++i) {
    const std::string& file = given[i].origin.file;
    std::error_code absent;
    if ((i == 0 || file != given[i - 1].origin.file) &&
        std::filesystem::equivalent(file, path, absent)) {
      throw BadInput("{}: {} holds cases, which would be replaced", option, path);
    }
  }
}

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

void Judging::add_to(CLI::App& command) {
  command.add_option("--report", report_path_, "Write the JSON report here")->type_name("FILE");
  command.add_option("-j,--jobs", jobs_, "Processes to run; by default one per core")
      ->type_name("N");
  command.add_option("--fail-on", fail_on_, "Fail on these notes too")
      ->type_name("KIND")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_flag("-v,--verbose", verbose_, "Show notes and expected findings in full");
}

CampaignOptions Judging::campaign_options(const Session& session,
                                          std::span<const LoadedCase> given) const {
  constexpr int most_jobs = 1024;
  CampaignOptions options;
  options.jobs = jobs_.empty() ? available_cores()
                               : static_cast<int>(parse_count("--jobs", jobs_, 1, most_jobs));
  for (const std::string& kind : fail_on_)
    options.fail_on.insert(under_key("--fail-on", [&] { return parse_kind(kind); }));
  options.reproduce_with = shell_word(session.program) + " check";
  if (is_terminal(STDERR_FILENO)) options.progress = ProgressLine();
  require_output_file("--report", report_path_, given);
  return options;
}

void Judging::finish(Session& session, const Report& report) const {
  session.status = report.exit_status();
  std::string trouble = report.stop_reason;
  if (!report.stopped && session.status == ExitStatus::bad_input) trouble = "no case was run";
  if (!report.stopped && session.status == ExitStatus::cannot_run)
    trouble = "every case was skipped, so nothing was checked";
  // The files come first, in case standard output is a pipe that closes; but a file that cannot be
  // written must not cost the findings.
  std::exception_ptr unwritten;
  try {
    if (!report_path_.empty()) write_file(report_path_, json_text(report_json(report), 2) + "\n");
  } catch (const CannotRun&) {
    unwritten = std::current_exception();
  }
  if (is_terminal(STDERR_FILENO)) fmt::print(stderr, "{}", clear_line);
  const bool colour = is_terminal(STDOUT_FILENO) && std::getenv("NO_COLOR") == nullptr;
  fmt::print("{}", terminal_text(report, {colour, verbose_}));
  if (std::fflush(stdout) != 0) throw CannotRun("standard output cannot be written");
  if (!trouble.empty()) fmt::print(stderr, "error: {}\n", printable(trouble));
  if (unwritten) std::rethrow_exception(unwritten);
}

}  // namespace rankcheck
