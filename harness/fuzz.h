#pragma once

#include <filesystem>

#include "harness/campaign.h"
#include "properties/search/draw.h"

namespace rankcheck {

inline constexpr int64_t default_runs_per_subject = 2000;

struct Target {
  const Property* property;
  std::string subject;
};

/// The subjects that a search runs. No properties means all that have the subjects. No subjects
/// means the program's own if it registered any, else `reference`; `all` means every one.
std::vector<Target> select_targets(const Registry& registry,
                                   const std::vector<std::string>& properties,
                                   const std::vector<std::string>& subjects);

/// Gives the targets cases in turn. Each target's sequence depends only on the seed and its names.
std::function<Case(int64_t number)> case_drawer(const std::vector<Target>& targets, uint64_t seed,
                                                const DrawOptions& options);

/// Saves the shrunk case of each failing entry that only a drawn case showed. A file is named after
/// its contents, so that two searches can share a folder. Returns the paths.
std::vector<std::filesystem::path> save_new_cases(const Report& report,
                                                  const std::filesystem::path& folder);

}  // namespace rankcheck
