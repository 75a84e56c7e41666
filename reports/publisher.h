#pragma once

#include "reports/baseline.h"
#include "reports/files.h"

namespace rankcheck {

/// Where a report goes. An empty path means nowhere.
struct Destinations {
  std::string json;
  std::string junit;
  std::string html;
  std::string markdown;
  std::string baseline;
  bool update_baseline = false;
  /// Annotations on standard output, and the step's summary. If unset, on under GitHub Actions.
  std::optional<bool> github;
  bool verbose = false;
};

/// Runs the cases of baseline entries again, and reports on them. It erases from the list those
/// that it cannot run, which then count as not looked for.
using Rerun = std::function<Report(std::vector<Baseline::Known>& entries, const std::string& file)>;

/// The end of every command that judges: the baseline, the files and the terminal.
class Publisher {
 public:
  /// Reads the baseline, and checks the destinations against the command's `other` files, so that
  /// a mistake shows before the run. Throws BadInput.
  Publisher(Destinations destinations, NamedFiles other);

  const std::optional<Baseline>& baseline() const { return baseline_; }

  /// Holds the report to the baseline, writes and prints it, and returns the exit status. Without
  /// `rerun`, an entry is stale if its subject ran and did not show it.
  ExitStatus publish(Report& report, const Rerun& rerun = {});

 private:
  /// Once an output has failed, the files are written again to say so. A stream cannot be.
  enum class Pass : uint8_t { first, correction };

  void apply_baseline(Report& report, const Rerun& rerun);
  void write_files(Report& report, Pass pass) const;

  Destinations to_;
  std::optional<Baseline> baseline_;
};

/// Whether a file descriptor is a terminal that takes escape sequences.
bool is_terminal(int descriptor);

/// On standard error. If that fails too, the exit status is left to tell.
void print_error(std::string_view message);

}  // namespace rankcheck
