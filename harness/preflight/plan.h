#pragma once

// Which tensors of a model are parameters, and how the job treats each.

#include "harness/preflight/hazards.h"
#include "harness/preflight/model.h"
#include "harness/preflight/patterns.h"

namespace rankcheck::preflight {

/// A pattern from the command line, with the option to blame if it matches nothing.
struct OptionPattern {
  std::string_view option;
  NamePattern pattern;
};

/// Some tensors: those that `only` matches, or else the usual ones, less those that `skip` matches.
struct Selection {
  std::vector<OptionPattern> only;
  std::vector<OptionPattern> skip;
};

struct PlacementRule {
  OptionPattern names;
  Placement fsdp;
  /// If absent, the rule leaves it as it is.
  std::optional<Placement> tp;
};

/// Where the user departs from what names and shapes suggest.
struct Overrides {
  /// The last that matches wins.
  std::vector<PlacementRule> placements;
  Selection parameters;
  Selection float8;
  Selection muon;
};

/// Parameters that are treated alike, and whose names differ only in numbers.
struct ParameterGroup {
  std::string pattern;
  int64_t count;
  Parameter parameter;
  /// In all of them together.
  double elements = 0;
};

struct Plan {
  Job job;
  /// The most elements first.
  std::vector<ParameterGroup> groups;
  /// Buffers, and what the user has left out.
  int64_t skipped = 0;
};

/// Throws BadInput for a pattern that matches nothing, a placement that does not fit its tensor, or
/// a part of the job that would apply to no tensor.
Plan make_plan(const Model& model, const Job& job, const Overrides& overrides);

}  // namespace rankcheck::preflight
