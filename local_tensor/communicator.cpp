#include "local_tensor/communicator.h"

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

void require_member(std::string_view operation, std::string_view role, int member, int size) {
  if (member < 0 || member >= size) {
    throw BadInput("{}: {} {} is outside a group of {}", operation, role, member, size);
  }
}

int64_t sum_splits(const std::vector<int64_t>& splits) {
  int64_t sum = 0;
  for (const int64_t split : splits) {
    if (split < 0) throw BadInput("all_to_all: split {} is negative", split);
    sum = checked_add(sum, split);
  }
  return sum;
}

void require_splits(const Call& call, const std::vector<int64_t>& splits, int64_t count, int size) {
  if (splits.empty() && count % size != 0) {
    throw BadInput("{}: {} elements do not divide among {} ranks", name(call.collective), count,
                   size);
  }
  if (!splits.empty() && (std::ssize(splits) != size || sum_splits(splits) != count)) {
    throw BadInput("all_to_all: needs {} splits that add up to {}, not {} that add up to {}", size,
                   count, splits.size(), sum_splits(splits));
  }
}

}  // namespace

void validate_call(const Call& call, int group_size) {
  const std::string_view operation = name(call.collective);
  if (call.receive_count < 0) {
    throw BadInput("{}: cannot expect {} elements", operation, call.receive_count);
  }
  if (has_root(call.collective)) require_member(operation, "root", call.root, group_size);
  for (const Send& send : call.sends) require_member(operation, "peer", send.peer, group_size);
  for (const Receive& receive : call.receives) {
    require_member(operation, "peer", receive.peer, group_size);
    count_elements(receive.shape);
  }
  if (call.collective == Collective::reduce_scatter) {
    require_splits(call, {}, call.input.numel(), group_size);
  }
  if (call.collective == Collective::all_to_all) {
    require_splits(call, call.send_splits, call.input.numel(), group_size);
    require_splits(call, call.receive_splits, call.receive_count, group_size);
  }
}

Communicator Communicator::subgroup(const std::vector<int>& members) const {
  std::vector<int> ranks;
  for (const int member : members) {
    require_member("subgroup", "member", member, size());
    ranks.push_back(group_[member]);
  }
  Group group = Group::of(std::move(ranks));
  const int index = group.index_of(group_[index_]);
  if (index < 0) throw BadInput("subgroup: the caller, member {}, is not in it", index_);
  return {*transport_, std::move(group), index};
}

Results Communicator::execute(Call call) const {
  validate_call(call, size());
  return transport_->execute(group_, index_, std::move(call));
}

Tensor Communicator::run(Collective collective, const Tensor& input, int64_t receive_count,
                         Reduction reduction, int root) const {
  return std::move(execute({collective, input, receive_count, reduction, root})[0]);
}

Tensor Communicator::all_reduce(const Tensor& input, Reduction reduction) const {
  return run(Collective::all_reduce, input, input.numel(), reduction).reshape(input.shape());
}

Tensor Communicator::reduce(const Tensor& input, Reduction reduction, int root) const {
  if (root != index_) return run(Collective::reduce, input, 0, reduction, root);
  return run(Collective::reduce, input, input.numel(), reduction, root).reshape(input.shape());
}

Tensor Communicator::broadcast(const Tensor& input, int root) const {
  const Tensor sent = root == index_ ? input : input.view(0, {0});
  return run(Collective::broadcast, sent, input.numel(), {}, root).reshape(input.shape());
}

Tensor Communicator::reduce_scatter(const Tensor& input, Reduction reduction) const {
  return run(Collective::reduce_scatter, input, input.numel() / size(), reduction);
}

Tensor Communicator::all_gather(const Tensor& input) const {
  return run(Collective::all_gather, input, checked_multiply(input.numel(), size()));
}

Tensor Communicator::gather(const Tensor& input, int root) const {
  const int64_t count = root == index_ ? checked_multiply(input.numel(), size()) : 0;
  return run(Collective::gather, input, count, {}, root);
}

Tensor Communicator::scatter(const Tensor& input, int64_t receive_count, int root) const {
  const Tensor sent = root == index_ ? input : input.view(0, {0});
  return run(Collective::scatter, sent, receive_count, {}, root);
}

Tensor Communicator::all_to_all(const Tensor& input) const {
  return run(Collective::all_to_all, input, input.numel());
}

Tensor Communicator::all_to_all(const Tensor& input, std::vector<int64_t> send_splits,
                                std::vector<int64_t> receive_splits) const {
  Call call{Collective::all_to_all, input, sum_splits(receive_splits)};
  call.send_splits = std::move(send_splits);
  call.receive_splits = std::move(receive_splits);
  return std::move(execute(std::move(call))[0]);
}

void Communicator::send(const Tensor& tensor, int peer) const {
  send_receive({{peer, tensor}}, {});
}

Tensor Communicator::receive(DType dtype, Shape shape, int peer) const {
  return send_receive({}, {{peer, dtype, std::move(shape)}})[0];
}

std::vector<Tensor> Communicator::send_receive(std::vector<Send> sends,
                                               std::vector<Receive> receives) const {
  Call call{Collective::send_receive};
  call.sends = std::move(sends);
  call.receives = receives;
  const Results results = execute(std::move(call));
  std::vector<Tensor> received;
  for (size_t i = 0; i < receives.size(); ++i) {
    received.push_back(results[i].reshape(std::move(receives[i].shape)));
  }
  return received;
}

void Communicator::barrier() const { execute({Collective::barrier}); }

}  // namespace rankcheck
