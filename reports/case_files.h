#pragma once

#include <filesystem>

#include "properties/registry.h"
#include "reports/origin.h"

namespace rankcheck {

struct LoadedCase {
  Case given;
  Origin origin;
};

/// Collects cases. Each is checked as it is read, the memory that it needs too, and a complaint is
/// a BadInput that names file, key and cause.
class CaseLoader {
 public:
  explicit CaseLoader(const Registry& registry) : registry_(registry) {}

  /// The contents of a file: one case a line if `file` ends in .jsonl, and otherwise one case.
  void add_text(const std::string& file, std::string_view text);

  /// A file, or the .json and .jsonl files below a folder in order of their paths. Hidden files and
  /// folders are passed over. Returns the number of cases.
  size_t add_path(const std::filesystem::path& path);

  /// Gives every case so far this profile.
  void set_profile(const Profile& profile) {
    for (LoadedCase& loaded : cases_) loaded.given.profile = profile;
  }

  const std::vector<LoadedCase>& cases() const { return cases_; }
  const std::vector<std::string>& files() const { return files_; }

 private:
  void add_case(const std::string& file, int64_t line, std::string_view text);

  const Registry& registry_;
  std::vector<LoadedCase> cases_;
  std::vector<std::string> files_;
};

}  // namespace rankcheck
