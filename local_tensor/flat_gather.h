#pragma once

#include "local_tensor/layout.h"
#include "local_tensor/rank.h"

namespace rankcheck {

/// One rank's part of a tensor of global `shape`.
struct ShardedTensor {
  Tensor local;
  Shape shape;
  Placements placements;
};

/// The length that a rank gives its shard in a message, where the shard has `own_length`.
using MessageLength = int64_t (*)(const Cut& cut, int64_t own_length);

/// FSDP2's rule: the length of the first rank's shard, so that all messages are equal.
inline int64_t padded_message(const Cut& cut, int64_t /*own_length*/) {
  return cut.padded_length();
}

/// Per-rank code: FSDP2's all-gather of several parameters. Returns each of them unsharded.
///
/// There is one all-gather for each mesh dim that shards any of them, last dim first. A rank's
/// message is its zero-padded shards back to back, as bytes where their dtypes differ.
std::vector<Tensor> flat_all_gather(const Rank& rank, std::vector<ShardedTensor> parameters,
                                    MessageLength message_length = padded_message);

}  // namespace rankcheck
