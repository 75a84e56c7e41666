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

/// Whether the element at `index` is finite in every term.
bool all_finite(std::span<const Tensor> terms, int64_t index);

}  // namespace rankcheck
