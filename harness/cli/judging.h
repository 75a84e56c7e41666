#pragma once

// What all commands that judge cases have in common.

#include "harness/campaign.h"
#include "harness/cli/commands.h"
#include "harness/cli/split.h"

namespace rankcheck {

/// The options that name cases: files, folders and `--case`.
class CaseArguments {
 public:
  void add_to(CLI::App& command);
  /// With nothing named, loads the built-in corpus.
  CaseLoader load(const Registry& registry) const;

 private:
  std::vector<std::string> paths_;
  std::vector<std::string> inline_cases_;
};

/// The options for how a run is carried out and reported.
class Judging {
 public:
  /// Whether the command's cases can be divided among machines.
  enum class Split { allowed, never };
  /// Runs a campaign on a real backend.
  using Replay = std::function<Report(const CaseSource&, const CampaignOptions&)>;

  void add_to(CLI::App& command, Split split = Split::allowed);

  /// Also reads the baseline, and checks that no output would replace another of the `files`.
  CampaignOptions campaign_options(const Session& session, NamedFiles files);

  /// Holds the report to the baseline, writes and prints it, and sets the exit status. Without
  /// `replay`, a baseline's mismatches with a backend are not looked for.
  void finish(Session& session, Report& report, const Replay& replay = {});

 private:
  Report rerun(const Session& session, std::vector<Baseline::Known>& entries,
               const std::string& file, const Replay& replay) const;

  CLI::App* command_ = nullptr;
  Split split_ = Split::allowed;
  Destinations destinations_;
  std::string jobs_;
  std::string shard_;
  int github_votes_ = 0;
  std::string case_timeout_;
  std::vector<std::string> fail_on_;
  CampaignOptions options_;
  std::optional<LaunchedPart> launched_;
  std::optional<Publisher> publisher_;
};

}  // namespace rankcheck
