#include "properties/function/pairing.h"

#include <fmt/format.h>

#include "properties/judge/compare.h"

namespace rankcheck {
namespace {

const NamedResult* result_named(const NamedResults& results, const std::string& name) {
  const auto found = std::find_if(results.begin(), results.end(),
                                  [&](const NamedResult& result) { return result.name == name; });
  return found == results.end() ? nullptr : &*found;
}

std::optional<Finding> find_unpaired(const NamedResults& plain, const NamedResults& own, int rank) {
  for (const NamedResult& result : plain) {
    if (result_named(own, result.name) != nullptr) continue;
    return Finding{Kind::shape, result.site(),
                   fmt::format("rank {} has no {}, but the plain call has", rank, result.name),
                   rank};
  }
  for (const NamedResult& result : own) {
    if (result_named(plain, result.name) != nullptr) continue;
    return Finding{Kind::shape, result.site(),
                   fmt::format("rank {} has {}, but the plain call has not", rank, result.name),
                   rank};
  }
  return std::nullopt;
}

/// What the ranks hold of one result, if each describes it as the plain call does.
std::optional<LocalTensor> collect_named(const Mesh& mesh, const NamedResult& plain,
                                         const ShardedRun& run, Verdict& verdict) {
  LocalTensor held{mesh, plain.shape, {}, {}};
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    const NamedResult& own = *result_named(run.ranks[rank], plain.name);
    const auto fail = [&](Kind kind, const std::string& what) {
      verdict.add(
          {kind, plain.site(), fmt::format("on rank {}, {} {}", rank, plain.name, what), rank});
      return std::nullopt;
    };
    if (own.shape != plain.shape || own.dtype != plain.dtype) {
      return fail(own.shape != plain.shape ? Kind::shape : Kind::dtype,
                  fmt::format("is {}{}, but should be {}{}", own.dtype, to_string(own.shape),
                              plain.dtype, to_string(plain.shape)));
    }
    try {
      const Placements stated = resolve_placements(own.placements, mesh, own.shape);
      if (rank == 0) held.placements = stated;
      if (stated != held.placements) throw BadInput("rank 0 says {}", to_string(held.placements));
    } catch (const BadInput& error) {
      return fail(Kind::shape,
                  fmt::format("claims to be {}: {}", to_string(own.placements), error.what()));
    }
    // DTensor itself gives an empty shard any shape that has no elements.
    const Shape due = held.layout(rank).shape;
    const bool empty = own.tensor.numel() == 0 && count_elements(due) == 0;
    held.ranks.push_back(empty ? own.tensor.reshape(due) : own.tensor);
  }
  return held;
}

}  // namespace

std::optional<std::vector<PairedResult>> pair_results(const Mesh& mesh, const PlainRun& plain,
                                                      const ShardedRun& run, Verdict& verdict) {
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    if (std::optional<Finding> found = find_unpaired(plain.results, run.ranks[rank], rank)) {
      verdict.add(std::move(*found));
      return std::nullopt;
    }
  }
  std::vector<PairedResult> pairs;
  for (const NamedResult& result : plain.results) {
    std::optional<LocalTensor> held = collect_named(mesh, result, run, verdict);
    if (!held) return std::nullopt;
    const DType dtype = result.tensor.dtype();
    const auto shape_of = [&](int rank) { return std::optional(held->layout(rank).shape); };
    Verdict structure;
    if (plain.unspecified.empty()) {
      check_structure(result.name, *held, dtype, structure);
    } else {
      check_metadata(result.name, held->ranks, dtype, shape_of, structure);
    }
    if (structure.finding) {
      structure.finding->site = result.site();
      structure.finding->message += ", as it is " + to_string(held->placements);
      verdict.add(std::move(*structure.finding));
      return std::nullopt;
    }
    std::vector<Tensor> terms = held->terms();
    Tensor actual = reduce_terms(terms, mesh, held->placements);
    pairs.push_back({result, std::move(*held), std::move(actual), std::move(terms)});
  }
  return pairs;
}

}  // namespace rankcheck
