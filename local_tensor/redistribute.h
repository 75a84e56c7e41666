#pragma once

#include "local_tensor/layout.h"
#include "local_tensor/rank.h"

namespace rankcheck {

/// Per-rank code: turns this rank's part of a tensor of global `shape` under `from` into its part
/// under `to`, by the collectives that DTensor uses and in DTensor's order.
///
/// It also makes the moves that DTensor declines. One kind of Partial becomes another by way of
/// Replicate, and reductions that do not commute are all done first, from mesh dim 0 on. Replicate
/// becomes Partial(sum) by dividing floats; integers stay on the first rank, to keep their dtype.
Tensor redistribute(const Rank& rank, Tensor local, const Shape& shape, const Placements& from,
                    const Placements& to, ChunkRule rule = torch_chunk);

}  // namespace rankcheck
