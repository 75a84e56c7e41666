#include "harness/cli/backend_arguments.h"
#include "harness/cli/judging.h"
#include "harness/fuzz.h"
#include "harness/interrupt.h"
#include "reports/files.h"
#include "reports/option_values.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

constexpr int64_t most_runs = int64_t{1} << 60;

struct FuzzArguments {
  std::vector<std::string> properties;
  std::vector<std::string> subjects;
  std::optional<std::string> world;
  std::string elements = "0";
  std::optional<std::string> runs;
  std::optional<std::string> time;
  std::string seed = "0";
  std::string corpus;
  BackendArguments backend;
  Judging judging;
};

DrawOptions draw_options(const FuzzArguments& arguments,
                         const std::optional<ReplaySettings>& replay) {
  constexpr int default_workers = 8;
  constexpr int most_elements = 1 << 24;
  DrawOptions options;
  if (arguments.world) {
    std::tie(options.min_world, options.max_world) =
        parse_interval("--world", *arguments.world, 1, max_ranks);
  } else if (replay) {
    options.max_world = std::min(replay->max_ranks, replay->launch ? max_ranks : default_workers);
  }
  options.extra_elements =
      static_cast<int64_t>(parse_count("--elements", arguments.elements, 0, most_elements));
  options.profile = replay ? replay->prediction.profile : arguments.backend.profile();
  return options;
}

CaseSource search_source(std::span<const LoadedCase> saved, const std::vector<Target>& targets,
                         int64_t runs, uint64_t seed, const DrawOptions& options) {
  // Only `--elements` makes a drawn case large: each rank has an input and a result.
  const double largest_bytes =
      2.0 * sizeof(double) * options.max_world * static_cast<double>(options.extra_elements);
  return {saved, runs, case_drawer(targets, seed, options), {}, largest_bytes};
}

void run_fuzz(FuzzArguments& arguments, Session& session) {
  const std::optional<ReplaySettings> replay = arguments.backend.begin(session);
  const std::vector<Target> targets =
      select_targets(session.registry, arguments.properties, arguments.subjects);
  const uint64_t seed = parse_count("--seed", arguments.seed, 0, UINT64_MAX);
  int64_t runs = arguments.time ? most_runs : default_runs_per_subject * std::ssize(targets);
  if (arguments.runs)
    runs = static_cast<int64_t>(parse_count("--runs", *arguments.runs, 0, most_runs));
  if (runs > 0 && runs < std::ssize(targets))
    throw BadInput("--runs: {} cannot try each of the {} subjects", runs, targets.size());
  const std::filesystem::path corpus = arguments.corpus;
  CaseLoader saved(session.registry);
  if (!corpus.empty()) {
    require_writable(corpus / "case.json");
    if (std::filesystem::exists(corpus)) saved.add_path(corpus);
  }
  CampaignOptions options =
      arguments.judging.campaign_options(session, arguments.backend.files(saved));
  if (arguments.time) options.time = parse_duration("--time", *arguments.time);
  const CaseSource source =
      search_source(saved.cases(), targets, runs, seed, draw_options(arguments, replay));

  const InterruptScope interruptible;
  Report report = replay ? arguments.backend.replay(session, source, options, *replay)
                         : run_campaign(session.registry, source, options);
  report.command = "fuzz";
  report.seed = seed;
  for (const auto& [property, subject] : targets) {
    if (runs > 0) report.searched.emplace(property->name(), subject);
  }
  std::vector<std::filesystem::path> written;
  try {
    if (!corpus.empty()) written = save_new_cases(report, corpus);
  } catch (const CannotRun& error) {
    report.stop(ExitStatus::cannot_run, error.what());
  }
  arguments.judging.finish(session, report,
                           replay ? arguments.backend.replay_again(session, *replay) : nullptr);
  if (!written.empty()) {
    fmt::print("saved {} in {}\n", count_text(std::ssize(written), "new case"),
               printable(arguments.corpus));
  }
}

}  // namespace

void add_fuzz_command(CLI::App& app, Session& session) {
  const auto arguments = std::make_shared<FuzzArguments>();
  CLI::App& command = *app.add_subcommand("fuzz", "Search for failing cases, and shrink them");
  command.add_option("properties", arguments->properties, "By default, all")->type_name("PROPERTY");
  command
      .add_option("--subject", arguments->subjects, "Subjects to run; `all` adds the faulty ones")
      ->type_name("NAME")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option("--world", arguments->world,
                  "World sizes; by default 1..64, or 1..8 on a backend")
      ->type_name("LOW..HIGH");
  command.add_option("--elements", arguments->elements, "Lengthen each collective case by up to N")
      ->type_name("N");
  command.add_option("--runs", arguments->runs, "Cases in all; by default 2000 per subject")
      ->type_name("N");
  command.add_option("--time", arguments->time, "Stop searching after this long, such as 60s")
      ->type_name("TIME");
  command.add_option("--seed", arguments->seed, "Decides every case; by default 0")->type_name("N");
  command
      .add_option("--corpus", arguments->corpus,
                  "Run the cases saved here first, and save new ones")
      ->type_name("DIR");
  arguments->backend.add_to(command);
  arguments->judging.add_to(command);
  command.callback([arguments, &session] { run_fuzz(*arguments, session); });
}

}  // namespace rankcheck
