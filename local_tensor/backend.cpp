#include "local_tensor/backend.h"

#include <fmt/format.h>

namespace rankcheck {

std::string_view find_limitation(std::span<const Limitation> limitations, Limitation::Work work,
                                 DType dtype) {
  for (const Limitation& limitation : limitations) {
    if (limitation.work == work && limitation.dtype == dtype) return limitation.reason;
  }
  return {};
}

std::string_view find_limitation(std::span<const Limitation> limitations, const Call& call,
                                 int group_size) {
  if (!reduces(call.collective) || call.input.numel() == 0) return {};
  const DType dtype = call.input.dtype();
  const ReduceOp op = call.reduction.op;
  const std::string_view reason = find_limitation(limitations, Limitation::Work::reduce, dtype);
  const bool premultiplies = op == ReduceOp::avg || op == ReduceOp::premul_sum;
  if (!reason.empty() || !premultiplies || group_size > 1) return reason;
  return find_limitation(limitations, Limitation::Work::premultiply_alone, dtype);
}

std::string store_key(const Group& group) {
  return fmt::format("{}{} tag {}", group_key_prefix, fmt::join(group.ranks(), ","), group.tag());
}

}  // namespace rankcheck
