#pragma once

#include "properties/judge/compare.h"
#include "properties/judge/unexplained.h"

namespace rankcheck {

/// One shard of a result that involved a reduction, and what is known of its right values.
struct ReducedShard {
  std::string_view site;
  int rank;
  Layout layout;
  /// All tensors have the shard's number of elements.
  std::span<const Tensor> terms;
  Tensor observed;
  /// The result under `ideal`. A right element that differs from it is a note.
  Tensor ideal;
  /// A result known to be right, which is also what a finding shows as the right value.
  Tensor right;
  /// Another, or the same: the one that the subject is likeliest to have given. Trying it first
  /// saves a search among the profile's orders, of which a large group has many.
  Tensor likeliest;
  /// Discards the elements that are right in some other way.
  std::function<void(Unexplained&)> explain;
  /// The note for a right element that is not the ideal one, where both are finite and where not.
  Kind finite_note;
  Kind nonfinite_note;
  /// Whether the reduction is an average, whose overflow is a note even where `ideal` shares it.
  bool averages;
  /// The table for the element at an index of the whole.
  std::function<Table(const Shape& index)> table;
};

/// Adds the shard's wrong element if it has one, a non-finite one before any other; else its notes.
void check_reduced(const ReducedShard& shard, Verdict& verdict);

/// What went into one shard of an output, and what came out.
struct ShardTerms {
  int rank;
  Layout layout;
  /// The shard's part of each term of the first input along the resolved mesh dims.
  std::vector<Tensor> terms;
  /// The output's terms along the created mesh dims, reduced under `ideal`.
  Tensor observed;
};

/// Visits each distinct shard of `output` that has elements. The input's Partial dims that are not
/// `resolved` must be those of the output that are not `created`.
void for_each_shard(const Evidence& evidence, const MeshDims& resolved, const LocalTensor& output,
                    const MeshDims& created, const std::function<void(const ShardTerms&)>& visit);

/// Whether the element at `index` is finite in every term.
bool all_finite(std::span<const Tensor> terms, int64_t index);

}  // namespace rankcheck
