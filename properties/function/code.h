#pragma once

// Arbitrary code as the judge sees it: something that runs whole, runs on ranks, and names its
// results.

#include <set>

#include "properties/property.h"

namespace rankcheck {

/// A floating dtype that stands in for all others, in the inputs and in the code's own casts.
using Precision = std::optional<DType>;

/// A case, made ready to run.
struct Trial {
  Trial(Case given_case, Precision stand_in = {});

  Case given;
  Precision precision;
  /// Per input, what the plain call takes and what the ranks do.
  std::vector<Tensor> whole;
  std::vector<LocalTensor> local;
};

/// One result of a call, as one rank holds it.
struct NamedResult {
  /// Such as `output` or `grad[0]`. What precedes the bracket is the site of a finding.
  std::string name;
  /// As the code calls it; `tensor` may hold the values in another.
  std::string dtype;
  Shape shape;
  Placements placements;
  Tensor tensor;

  std::string site() const { return name.substr(0, name.find('[')); }
};

using NamedResults = std::vector<NamedResult>;

struct PlainRun {
  NamedResults results;
  /// Why the code does not take these inputs, if it does not.
  std::optional<std::string> rejection;
  /// Why its values cannot be compared, as when it draws random numbers; else empty.
  std::string unspecified;
};

struct ShardedRun {
  std::vector<NamedResults> ranks;
  /// A crash, mismatch, deadlock or refusal.
  std::optional<Finding> stopped;
  bool differs_from_ideal = false;
};

struct Code {
  std::function<PlainRun(const Trial&)> plain;
  std::function<ShardedRun(const Trial&)> sharded;
  /// Like `sharded`, on ranks that have cached no plan for another layout. It may be empty.
  std::function<ShardedRun(const Trial&)> afresh;
  /// Tells apart the pieces of code that one search is given.
  const void* identity = nullptr;
  /// The places in the code that a sharded run reaches. It may be empty.
  std::function<std::set<std::string>(const Trial&)> places;
  /// The site of results that are only moved, so that no difference in them is rounding.
  std::string exact_site;

  /// The same code, whose only way to run on ranks is `run`.
  Code run_by(std::function<ShardedRun(const Trial&)> run) const {
    return {plain, std::move(run), {}, identity, places, exact_site};
  }
};

/// What terms under these placements stand for: their reduction under `ideal`, but that an average
/// of finite terms does not overflow.
Tensor reduce_terms(std::span<const Tensor> terms, const Mesh& mesh, const Placements& placements);

/// Whether any placement is a Partial sum or average.
bool has_pending_sum(const Placements& placements);

}  // namespace rankcheck
