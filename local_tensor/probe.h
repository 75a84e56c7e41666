#pragma once

// Finding out in which order a live communicator reduces.
//
// Give one member +M, another -M, and the rest a value u so small that M absorbs it. Every u that
// is added before the two meet is lost, so the sum counts the members outside the smallest subtree
// that holds both. The counts for all pairs determine the tree. Elements are independent, so each
// call asks the question of every element at once.

#include "local_tensor/tuning.h"

namespace rankcheck {

/// Runs the site's collective on one term per member. Returns all that was reduced: for a
/// reduce-scatter, the members' results back to back.
using LiveReduction =
    std::function<Tensor(const ReductionSite&, Reduction, const std::vector<Tensor>& terms)>;

/// The backend does not add two values at a time in a fixed order, rounding each sum.
class NoOrderFits : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Probes the tree of every element, then checks it on random terms that no probe used. Throws
/// NoOrderFits, saying what was seen.
LearnedOrder learn_order(const Arithmetic& arithmetic, const ReductionSite& site,
                         const LiveReduction& live);

/// Probes the rings, and under Tree the trees, of a backend that runs with the settings of
/// `pinned`. What is as `pinned` would have it anyway is left empty. Throws NoOrderFits.
Wiring probe_wiring(const Profile& pinned, const Group& group, const LiveReduction& live);

}  // namespace rankcheck
