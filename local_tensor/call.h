#pragma once

#include "local_tensor/reduce_op.h"
#include "local_tensor/tensor.h"

namespace rankcheck {

enum class Collective : uint8_t {
  all_reduce,
  reduce,
  reduce_scatter,
  all_gather,
  gather,
  scatter,
  broadcast,
  all_to_all,
  send_receive,
  barrier,
};

inline constexpr std::array<std::string_view, 10> collective_names = {
    "all_reduce", "reduce",    "reduce_scatter", "all_gather",   "gather",
    "scatter",    "broadcast", "all_to_all",     "send_receive", "barrier"};

constexpr std::string_view name(Collective collective) {
  return collective_names[static_cast<size_t>(collective)];
}

constexpr bool reduces(Collective collective) { return collective <= Collective::reduce_scatter; }

constexpr bool has_root(Collective collective) {
  return collective == Collective::reduce || collective == Collective::gather ||
         collective == Collective::scatter || collective == Collective::broadcast;
}

struct Send {
  int peer;
  Tensor tensor;
};

struct Receive {
  int peer;
  DType dtype;
  Shape shape;
};

/// One rank's side of a collective: what it sends, and what it expects to receive. Roots and peers
/// are positions in the group.
struct Call {
  Collective collective = Collective::barrier;
  /// Also gives the dtype where the rank sends nothing, as off the root of a scatter or broadcast.
  Tensor input;
  /// In elements; 0 off the root of a reduce or gather.
  int64_t receive_count = 0;
  Reduction reduction;
  int root = 0;
  /// For an all-to-all, the elements to and from each member; both are empty for equal splits.
  std::vector<int64_t> send_splits;
  std::vector<int64_t> receive_splits;
  /// For `send_receive`. Between two ranks, messages match in order.
  std::vector<Send> sends;
  std::vector<Receive> receives;
  /// Where the caller made the call, for messages. May be empty.
  std::string origin;

  /// The elements that an all-to-all in a group of `size` sends to and expects from `peer`.
  int64_t count_to(int peer, int size) const {
    return send_splits.empty() ? input.numel() / size : send_splits[peer];
  }
  int64_t count_from(int peer, int size) const {
    return receive_splits.empty() ? receive_count / size : receive_splits[peer];
  }
};

/// Flat tensors: one per receive for `send_receive`, otherwise one of `receive_count` elements.
using Results = SmallVector<Tensor, 1>;

/// `all_reduce(sum) sends 6 float32, expects 6`
std::string to_string(const Call& call);

}  // namespace rankcheck
