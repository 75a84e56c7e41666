#pragma once

#include "reports/report.h"

namespace rankcheck {

inline constexpr int baseline_format = 1;

/// The findings that a team knows of and has accepted for now.
struct Baseline {
  struct Known {
    std::string id;
    Json shrunk_case;
    std::string reason;
    std::string link;
  };

  /// Throws BadInput that names file, key and cause.
  static Baseline parse(const std::string& file, std::string_view text);
  std::string text() const;

  /// Takes back from a report what another baseline, or an earlier form of this one, gave it.
  void withdraw_others(Report& report) const;

  /// The entries for subjects that the run exercised, which it neither found nor knows to be stale.
  std::vector<Known> unseen(const Report& report) const;

  /// Takes in the report's failing entries and drops its stale ones. Reasons and links are kept.
  void update(const Report& report);

  /// Makes the report's failing entries `known` if they are listed here.
  void excuse(Report& report) const;

  std::string file;
  std::map<std::string, Known> entries;
};

}  // namespace rankcheck
