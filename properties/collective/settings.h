#pragma once

#include "local_tensor/call.h"
#include "properties/case.h"

namespace rankcheck {

/// Whether the ranks cut their input into equal pieces.
constexpr bool divides_evenly(Collective collective, bool has_splits) {
  return collective == Collective::reduce_scatter || collective == Collective::scatter ||
         (collective == Collective::all_to_all && !has_splits);
}

/// The `args` of a `collective` case. They point into the case.
struct CollectiveSettings {
  /// Cheap; only `validate` looks at every setting.
  explicit CollectiveSettings(const Case& given);
  /// Throws BadInput for settings that do not fit the collective, the mesh or the input.
  void validate(const Case& given) const;

  /// The elements that an all-to-all sends between two members.
  int64_t split(int from, int to) const;
  bool has_splits() const { return shared_splits != nullptr || split_rows != nullptr; }

  Collective collective;
  Reduction reduction;
  int64_t root;
  /// The mesh dims that a group spans, and its size.
  MeshDims dims;
  int size;
  /// The elements in each rank's input.
  int64_t count;
  const Integers* shared_splits;
  const IntegerRows* split_rows;
};

}  // namespace rankcheck
