#pragma once

#include "local_tensor/call.h"
#include "local_tensor/group.h"

namespace rankcheck {

/// All that a backend implements to communicate: one rank's end of every group.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Makes `call` as member `index` of `group`, and returns once it is complete. A group needs no
  /// set-up by ranks outside it. Throws Unsupported for what the backend refuses.
  virtual Results execute(const Group& group, int index, Call call) = 0;
};

/// Throws BadInput where a call could be right with no peer: a root or peer outside the group, or
/// sizes that do not divide or add up.
void validate_call(const Call& call, int group_size);

/// One rank's handle on a group, cheap to copy. Every call blocks until all its participants have
/// made it, sends and zero counts too. Roots and peers are positions in the group.
class Communicator {
 public:
  Communicator(Transport& transport, Group group, int index)
      : transport_(&transport), group_(std::move(group)), index_(index) {}

  int rank() const { return index_; }
  int size() const { return group_.size(); }
  const Group& group() const { return group_; }

  /// The communicator of these members, in this order; the caller must be one of them.
  Communicator subgroup(const std::vector<int>& members) const;

  /// These keep the shape of `input`. Off its root, `reduce` returns no elements, and `broadcast`
  /// reads only the dtype and shape.
  Tensor all_reduce(const Tensor& input, Reduction reduction = {}) const;
  Tensor reduce(const Tensor& input, Reduction reduction, int root) const;
  Tensor broadcast(const Tensor& input, int root) const;

  /// These treat tensors as flat, with the parts of the members back to back. Each rank sizes what
  /// it expects from its own input, as PyTorch's callers do. Off its root, `gather` returns no
  /// elements, and `scatter` reads only the dtype.
  Tensor reduce_scatter(const Tensor& input, Reduction reduction = {}) const;
  Tensor all_gather(const Tensor& input) const;
  Tensor gather(const Tensor& input, int root) const;
  Tensor scatter(const Tensor& input, int64_t receive_count, int root) const;
  Tensor all_to_all(const Tensor& input) const;
  Tensor all_to_all(const Tensor& input, std::vector<int64_t> send_splits,
                    std::vector<int64_t> receive_splits) const;

  void send(const Tensor& tensor, int peer) const;
  Tensor receive(DType dtype, Shape shape, int peer) const;
  /// Grouped sends and receives, which progress together. Returns one tensor per receive.
  std::vector<Tensor> send_receive(std::vector<Send> sends, std::vector<Receive> receives) const;

  void barrier() const;

  /// Any call, for one that states its receive count itself.
  Results execute(Call call) const;

 private:
  Tensor run(Collective collective, const Tensor& input, int64_t receive_count,
             Reduction reduction = {}, int root = 0) const;

  Transport* transport_;
  Group group_;
  int index_;
};

}  // namespace rankcheck
