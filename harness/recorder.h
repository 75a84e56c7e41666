#pragma once

#include <filesystem>

#include "harness/replay/replayer.h"
#include "properties/property.h"
#include "reports/json.h"

namespace rankcheck {

/// Writes what the workers returned as cases with `outputs`, in files `BACKEND-HASH.jsonl`. A file
/// is named after its contents, so no earlier recording is ever replaced.
class Recorder {
 public:
  Recorder(std::filesystem::path folder, std::string_view backend)
      : folder_(std::move(folder)), backend_(backend) {}

  /// Passes over a run that a case file cannot hold: one in which a rank threw or returned nothing
  /// of the property's dtype.
  void add(const Property& property, Case sent, const Replayed& replayed, const Json& source);

  /// Throws CannotRun, as `add` may.
  void flush();

  /// The recordings that are in files.
  int64_t count() const { return written_; }

 private:
  std::filesystem::path folder_;
  std::string backend_;
  std::string lines_;
  int64_t written_ = 0;
};

}  // namespace rankcheck
