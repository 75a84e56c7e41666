#pragma once

#include "harness/cli/judging.h"
#include "harness/replay_run.h"

namespace rankcheck {

/// The options of the commands that can run cases on a real backend.
class BackendArguments {
 public:
  /// Returns `--backend`, which all the others but `--profile` need.
  CLI::Option* add_to(CLI::App& command);

  /// `--profile`, which has a use without a backend too.
  std::optional<Profile> profile() const;

  /// The files of the cases, and the profiles that are read and saved.
  NamedFiles files(const CaseLoader& cases) const;

  /// Nothing without `--backend`. On a rank other than 0 of a launcher, this serves as a worker and
  /// never returns.
  std::optional<ReplaySettings> begin(const Session& session) const;

  /// Runs the campaign with the settings that `begin` gave.
  Report replay(const Session& session, const CaseSource& source, CampaignOptions options,
                const ReplaySettings& settings) const;

  /// The same for a baseline's cases, recording nothing. Empty under a launcher, whose ranks serve
  /// one campaign only.
  Judging::Replay replay_again(const Session& session, ReplaySettings settings) const;

 private:
  Prediction prediction(Profile::Base backend) const;
  /// How a command starts that replays one case in the same way, on its own.
  std::string reproduce_with(const Session& session) const;
  void find_launcher(ReplaySettings& settings) const;

  std::optional<std::string> backend_;
  std::string profile_;
  std::string record_;
  std::string saved_profile_;
  std::string rendezvous_;
  std::string interface_;
  std::string library_;
  std::string timeout_;
  std::string max_ranks_;
  std::string algorithm_;
  std::string protocol_;
  std::string channels_;
  bool learn_ = false;
};

}  // namespace rankcheck
