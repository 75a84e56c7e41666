#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rankcheck {

/// Where a case came from.
struct Origin {
  /// Its position among the given cases, or among the drawn ones.
  int64_t index = 0;
  /// Empty for a drawn case.
  std::string file;
  /// In a .jsonl file, from 1; otherwise 0.
  int64_t line = 0;
  std::string name;
  /// For a case of a sweep: its world size and size.
  std::optional<std::pair<int, int64_t>> cell;

  /// Given cases come before drawn ones. The first represents a finding, whichever job got there
  /// first.
  std::pair<bool, int64_t> position() const { return {file.empty(), index}; }

  /// `cases.jsonl:3`, `case.json`, or `case 17`.
  std::string place() const {
    if (file.empty()) return "case " + std::to_string(index);
    return line == 0 ? file : file + ":" + std::to_string(line);
  }
};

}  // namespace rankcheck
