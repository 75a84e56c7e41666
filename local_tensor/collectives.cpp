#include "local_tensor/collectives.h"

#include "local_tensor/copy_bytes.h"
#include "local_tensor/errors.h"
#include "local_tensor/fold.h"

namespace rankcheck {
namespace {

/// The count that all members must share: what each contributes, or else what each gets.
int64_t shared_count(const Call& call) {
  const bool from_root =
      call.collective == Collective::scatter || call.collective == Collective::broadcast;
  return from_root ? call.receive_count : call.input.numel();
}

bool has_splits(const Call* call) {
  return call != nullptr && !(call->send_splits.empty() && call->receive_splits.empty());
}

const char* differing_setting(const Call& a, const Call& b, bool compare_size) {
  if (a.collective != b.collective) return "collective";
  if (a.collective == Collective::barrier) return nullptr;
  if (a.input.dtype() != b.input.dtype()) return "dtype";
  if (reduces(a.collective) && a.reduction.op != b.reduction.op) return "op";
  if (has_root(a.collective) && a.root != b.root) return "root";
  return compare_size && shared_count(a) != shared_count(b) ? "size" : nullptr;
}

/// What member `index` gets, if all send as much as it does.
int64_t count_received(const Call& call, int index, int size) {
  const int64_t sent = call.input.numel();
  const bool is_root = call.root == index;
  switch (call.collective) {
    case Collective::reduce: return is_root ? sent : 0;
    case Collective::reduce_scatter: return sent / size;
    case Collective::all_gather: return checked_multiply(sent, size);
    case Collective::gather: return is_root ? checked_multiply(sent, size) : 0;
    case Collective::scatter: return is_root ? sent / size : call.receive_count;
    case Collective::broadcast: return is_root ? sent : call.receive_count;
    default: return sent;
  }
}

std::optional<std::string> find_split_disagreement(const Group& group, Calls calls, int* odd_rank) {
  const int size = group.size();
  for (int from = 0; from < size; ++from) {
    for (int to = 0; to < size && calls[from] != nullptr; ++to) {
      if (calls[to] == nullptr) continue;
      const int64_t sent = calls[from]->count_to(to, size);
      const int64_t expected = calls[to]->count_from(from, size);
      if (sent == expected) continue;
      if (odd_rank != nullptr) *odd_rank = group[to];
      return fmt::format(
          "ranks disagree on the size of all_to_all: rank {} sends {} elements to rank {}, which "
          "expects {}",
          group[from], sent, group[to], expected);
    }
  }
  return std::nullopt;
}

/// Writes the `bytes` at `offset` of every message, back to back.
void collect_pieces(std::span<const std::byte* const> messages, int64_t offset, int64_t bytes,
                    std::byte* out) {
  auto collect = [=](auto size) mutable {
    for (const std::byte* message : messages) {
      std::memcpy(out, message + offset, size);
      out += size;
    }
  };
  // Large groups mostly exchange single elements, and a copy of a known size is one instruction.
  switch (bytes) {
    case 1: return collect(std::integral_constant<int64_t, 1>());
    case 2: return collect(std::integral_constant<int64_t, 2>());
    case 4: return collect(std::integral_constant<int64_t, 4>());
    case 8: return collect(std::integral_constant<int64_t, 8>());
    default: return collect(bytes);
  }
}

std::vector<Tensor> exchange_all(Calls calls) {
  const auto size = static_cast<int>(calls.size());
  const DType dtype = calls[0]->input.dtype();
  const int64_t width = size_bytes(dtype);
  const bool equal = std::none_of(calls.begin(), calls.end(), has_splits);
  const int64_t equal_bytes = calls[0]->input.size_bytes() / size;
  std::vector<const std::byte*> unread(size);
  for (int from = 0; from < size; ++from) unread[from] = calls[from]->input.data();
  std::vector<Tensor> results;
  results.reserve(size);
  for (const Call* call : calls) {
    const int64_t offset = std::ssize(results) * equal_bytes;
    std::byte* out =
        results.emplace_back(Tensor::uninitialized(dtype, {call->receive_count})).mutable_data();
    if (call->receive_count == 0) continue;
    if (equal) {
      collect_pieces(unread, offset, equal_bytes, out);
      continue;
    }
    for (int from = 0; from < size; ++from) {
      const int64_t bytes = call->count_from(from, size) * width;
      copy_bytes(out, unread[from], bytes);
      unread[from] += bytes;
      out += bytes;
    }
  }
  return results;
}

/// The one tensor of which every member receives all, a part or nothing.
Tensor pooled_result(const Profile& profile, const Group& group, Calls calls) {
  const Call& first = *calls[0];
  if (first.collective == Collective::scatter || first.collective == Collective::broadcast) {
    return calls[first.root]->input;
  }
  std::vector<Tensor> inputs;
  inputs.reserve(calls.size());
  for (const Call* call : calls) inputs.push_back(call->input);
  if (!reduces(first.collective)) return concatenate(inputs);
  const DType dtype = first.input.dtype();
  // Each member multiplies its own term, so each may have its own scalar.
  SmallVector<Reducer, 1> reducers;
  for (const Call* call :
       calls.first(first.reduction.op == ReduceOp::premul_sum ? calls.size() : 1)) {
    reducers.emplace_back(profile.arithmetic(), dtype, call->reduction, group.size());
  }
  return fold({reducers.data(), reducers.size()}, inputs, profile,
              {first.collective, group, first.input.numel(), size_bytes(dtype), first.root});
}

}  // namespace

std::optional<std::string> find_disagreement(const Group& group, Calls calls, int* odd_rank) {
  const bool by_splits = std::any_of(calls.begin(), calls.end(), has_splits);
  int first = -1;
  for (int index = 0; index < group.size(); ++index) {
    if (calls[index] == nullptr) continue;
    if (first < 0) first = index;
    if (const char* setting = differing_setting(*calls[first], *calls[index], !by_splits)) {
      if (odd_rank != nullptr) *odd_rank = group[index];
      return fmt::format("ranks disagree on the {}: on rank {}, {}; on rank {}, {}", setting,
                         group[first], to_string(*calls[first]), group[index],
                         to_string(*calls[index]));
    }
  }
  if (by_splits) return find_split_disagreement(group, calls, odd_rank);
  for (int index = 0; index < group.size(); ++index) {
    if (calls[index] == nullptr) continue;
    const Call& call = *calls[index];
    const bool leaves_rest = call.collective == Collective::scatter && call.root == index &&
                             call.input.numel() % group.size() != 0;
    if (leaves_rest || call.receive_count != count_received(call, index, group.size())) {
      if (odd_rank != nullptr) *odd_rank = group[index];
      return fmt::format("what rank {} expects does not fit what a group of {} sends: {}",
                         group[index], group.size(), to_string(call));
    }
  }
  return std::nullopt;
}

std::vector<Tensor> perform_collective(const Profile& profile, const Group& group, Calls calls) {
  const Collective collective = calls[0]->collective;
  if (collective == Collective::barrier) return std::vector<Tensor>(calls.size());
  if (collective == Collective::all_to_all) return exchange_all(calls);
  const Tensor pooled = pooled_result(profile, group, calls);
  const bool divided =
      collective == Collective::reduce_scatter || collective == Collective::scatter;
  std::vector<Tensor> results;
  results.reserve(calls.size());
  for (const Call* call : calls) {
    const int64_t first = divided ? std::ssize(results) * call->receive_count : 0;
    results.push_back(pooled.view(first, {call->receive_count}));
  }
  return results;
}

}  // namespace rankcheck
