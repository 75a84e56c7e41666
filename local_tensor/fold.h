#pragma once

// Reducing whole tensors in a given order. All terms have one dtype and element count.

#include "local_tensor/reducer.h"
#include "local_tensor/reduction_order.h"

namespace rankcheck {

/// Reduces every element by the same tree. The result has the shape of the first term.
Tensor fold(const Reducer& reducer, std::span<const Tensor> terms, const ReductionTree& tree);

/// Reduces each element in the order that `profile` uses at `site`.
Tensor fold(const Reducer& reducer, std::span<const Tensor> terms, const Profile& profile,
            const ReductionSite& site);

/// The same with one reducer for all members, or one each that differ only in their scalar.
Tensor fold(std::span<const Reducer> reducers, std::span<const Tensor> terms,
            const Profile& profile, const ReductionSite& site);

/// Reduces under the `ideal` profile, which is what a Partial placement means.
Tensor fold_ideal(std::span<const Tensor> terms, Reduction reduction);

}  // namespace rankcheck
