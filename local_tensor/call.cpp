#include "local_tensor/call.h"

#include <fmt/format.h>

namespace rankcheck {
namespace {

std::string shortened_list(std::vector<std::string> items) {
  constexpr size_t most = 8;
  if (items.size() > most) {
    items.resize(most);
    items.emplace_back("...");
  }
  return fmt::to_string(fmt::join(items, ", "));
}

std::string splits_text(const std::vector<int64_t>& splits) {
  if (splits.empty()) return "";
  std::vector<std::string> items;
  items.reserve(splits.size());
  for (const int64_t split : splits) items.push_back(fmt::to_string(split));
  return fmt::format(" as [{}]", shortened_list(std::move(items)));
}

std::string messages_text(const Call& call) {
  std::vector<std::string> items;
  for (const Send& send : call.sends) {
    items.push_back(fmt::format("sends {} {} to peer {}", send.tensor.numel(),
                                name(send.tensor.dtype()), send.peer));
  }
  for (const Receive& receive : call.receives) {
    items.push_back(fmt::format("expects {} {} from peer {}", count_elements(receive.shape),
                                name(receive.dtype), receive.peer));
  }
  return shortened_list(std::move(items));
}

}  // namespace

std::string to_string(const Call& call) {
  std::string text(name(call.collective));
  std::vector<std::string> settings;
  if (reduces(call.collective)) settings.emplace_back(name(call.reduction.op));
  if (reduces(call.collective) && call.reduction.op == ReduceOp::premul_sum) {
    settings.push_back(fmt::format("scalar {}", call.reduction.scalar));
  }
  if (has_root(call.collective)) settings.push_back(fmt::format("root {}", call.root));
  if (!settings.empty()) text += fmt::format("({})", fmt::join(settings, ", "));
  if (call.collective == Collective::send_receive) {
    text += " " + messages_text(call);
  } else if (call.collective != Collective::barrier) {
    text += fmt::format(" sends {} {}{}, expects {}{}", call.input.numel(),
                        name(call.input.dtype()), splits_text(call.send_splits), call.receive_count,
                        splits_text(call.receive_splits));
  }
  return call.origin.empty() ? text : fmt::format("{} at {}", text, call.origin);
}

}  // namespace rankcheck
