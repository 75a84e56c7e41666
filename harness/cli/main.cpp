#include "harness/cli/main.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "harness/cli/commands.h"
#include "reports/publisher.h"
#include "reports/report_json.h"

namespace rankcheck {
namespace {

ExitStatus complain(ExitStatus status, std::string_view message) {
  print_error(message);
  return status;
}

/// An unset shell variable must not turn an option off.
void refuse_empty_values(CLI::App& app) {
  for (CLI::App* command : app.get_subcommands({})) {
    for (CLI::Option* option : command->get_options()) {
      if (option->get_type_name() == "SIZES") continue;  // A scalar has none.
      option->check(
          [](const std::string& value) -> std::string { return value.empty() ? "is empty" : ""; });
    }
  }
}

ExitStatus run_command_line(int argc, const char* const* argv, const Registry& registry) {
  // The next file to be opened would take its place, and get what is printed.
  if (fcntl(STDOUT_FILENO, F_GETFD) < 0)
    return complain(ExitStatus::cannot_run, "standard output is closed");
  // If it were ignored, as it may be by inheritance, how a job or a worker ended could not be told.
  std::signal(SIGCHLD, SIG_DFL);
  CLI::App app(
      "Finds the faults that distributed tensor code shows only at an odd world size, on an "
      "empty shard or with a NaN on one rank.");
  app.set_version_flag("--version", fmt::format("rankcheck {}", version()));
  app.require_subcommand(0, 1);
  // The commands inherit the footer that is set when they are added.
  const std::string statuses =
      "Exit status: 0 passed, 1 a new finding, an unmet expect or a stale baseline entry, 2 bad "
      "usage or input, 3 could not run, 130 interrupted.";
  app.footer(statuses);
  Session session{registry, argv[0]};
  for (const auto add :
       {add_check_command, add_fuzz_command, add_sweep_command, add_replay_command,
        add_report_command, add_preflight_command, add_layout_command, add_list_command}) {
    add(app, session);
  }
  app.footer("With no command, checks the built-in corpus.\n" + statuses);
  refuse_empty_values(app);
  const std::array default_arguments = {argv[0], "check"};
  try {
    argc > 1 ? app.parse(argc, argv)
             : app.parse(default_arguments.size(), default_arguments.data());
    if (app.get_subcommands().empty()) throw BadInput("a command is missing; see --help");
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    return complain(ExitStatus::bad_input, fmt::format("{}; see --help", error.what()));
  } catch (const BadInput& error) {
    return complain(ExitStatus::bad_input, error.what());
  } catch (const std::bad_alloc&) {
    return complain(ExitStatus::cannot_run, "out of memory");
  } catch (const std::exception& error) {
    // That is how fmt::print says that standard output failed.
    if (std::ferror(stdout) == 0) return complain(ExitStatus::cannot_run, error.what());
  }
  const bool outranks_output = session.status > ExitStatus::failed;
  if (!outranks_output && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0))
    return complain(ExitStatus::cannot_run, "standard output cannot be written");
  return session.status;
}

}  // namespace

int main(int argc, const char* const* argv, const Registry& registry) {
  return static_cast<int>(run_command_line(argc, argv, registry));
}

}  // namespace rankcheck
