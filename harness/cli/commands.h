#pragma once

#include <CLI/CLI.hpp>

#include "properties/registry.h"
#include "reports/report.h"

namespace rankcheck {

/// What the commands share. The one that runs sets `status`, or throws.
struct Session {
  const Registry& registry;
  /// The program as it was called, for commands that are to be pasted.
  std::string program;
  ExitStatus status = ExitStatus::passed;
};

void add_check_command(CLI::App& app, Session& session);
void add_fuzz_command(CLI::App& app, Session& session);
void add_replay_command(CLI::App& app, Session& session);
void add_sweep_command(CLI::App& app, Session& session);
void add_report_command(CLI::App& app, Session& session);
void add_preflight_command(CLI::App& app, Session& session);
void add_layout_command(CLI::App& app, Session& session);
void add_list_command(CLI::App& app, Session& session);

}  // namespace rankcheck
