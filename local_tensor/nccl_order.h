#pragma once

// NCCL's Ring and Tree, for one collective outside ncclGroupStart, as its source gives them.

#include "local_tensor/tuning.h"

namespace rankcheck {

/// The elements that channels 0, 1, ... take: of the input, or for a reduce-scatter of each
/// member's part of it.
SmallVector<Range, 2> nccl_channel_parts(const NcclSettings& settings, const ReductionSite& site);

/// The chain along `ring` that ends at `ring[last]`.
ReductionTree nccl_chain(std::span<const int> ring, int last);

/// The tree of one channel of a Tree all-reduce.
ReductionTree nccl_tree(const NcclSettings& settings, const Wiring& wiring, int channel, int size);

void nccl_segments(const NcclSettings& settings, const Wiring& wiring, const ReductionSite& site,
                   const SegmentVisitor& visit);

}  // namespace rankcheck
