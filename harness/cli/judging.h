#pragma once

// What all commands that judge cases have in common.

#include "harness/campaign.h"
#include "harness/cli/commands.h"

namespace rankcheck {

/// Throws BadInput unless `path` is empty, or can be written and holds none of the cases.
void require_output_file(std::string_view option, const std::string& path,
                         std::span<const LoadedCase> given);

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
  void add_to(CLI::App& command);

  /// Also checks that the reports can be written, and would replace none of the cases.
  CampaignOptions campaign_options(const Session& session, std::span<const LoadedCase> given) const;

  /// Writes the report files, prints the report, and sets the exit status.
  void finish(Session& session, const Report& report) const;

 private:
  std::string report_path_;
  std::string jobs_;
  std::vector<std::string> fail_on_;
  bool verbose_ = false;
};

}  // namespace rankcheck
