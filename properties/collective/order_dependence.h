#pragma once

#include "local_tensor/fold.h"
#include "properties/finding.h"

namespace rankcheck {

/// An element whose result differs between two orders of reduction.
struct OrderDependence {
  int64_t position;
  /// Whether one result is finite and the other is not.
  bool changes_finiteness;
  std::array<OrderResult, 2> orders;
};

/// Looks for such an element, and for one that changes finiteness before any other. Every element
/// is tried in a few telling orders; in small groups, the likeliest are also tried in all.
std::optional<OrderDependence> find_order_dependence(const Reducer& reducer, double scalar,
                                                     std::span<const Tensor> terms);

}  // namespace rankcheck
