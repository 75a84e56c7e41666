#pragma once

#include <functional>

#include "properties/judge/differences.h"

namespace rankcheck {

/// Some elements of a result, each with the terms that it was reduced from, for which no right way
/// of reducing has been found yet. All tensors are flat and equally long.
struct Unexplained {
  /// Where each element lies in the tensor that it was taken from.
  std::vector<int64_t> positions;
  std::vector<Tensor> terms;
  Tensor observed;

  /// The elements at `positions` of whole tensors.
  static Unexplained select(std::span<const Tensor> terms, const Tensor& observed,
                            std::vector<int64_t> positions);

  int64_t size() const { return std::ssize(positions); }
  bool empty() const { return positions.empty(); }

  /// 0, 1, ...: the index here of each element.
  std::vector<int64_t> indices() const;

  /// Removes all but the elements with these ascending indices.
  void keep(std::vector<int64_t> kept);
  /// Removes the elements, by their index here, that `explained` accepts.
  void discard(const std::function<bool(int64_t index)>& explained);
  /// Removes those that are equivalent to their element of `candidate`.
  void discard_matching(const Tensor& candidate);
};

}  // namespace rankcheck
