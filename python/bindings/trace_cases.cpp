#include "python/bindings/trace_cases.h"

namespace rankcheck::python {
namespace {

/// A case gives all ranks inputs of one size, so each sends what it lacks of `count` to itself.
IntegerRows padded_splits(const std::vector<Call>& calls, int64_t count) {
  const auto size = static_cast<int>(calls.size());
  IntegerRows rows(size, Integers(size));
  for (int from = 0; from < size; ++from) {
    for (int to = 0; to < size; ++to) rows[from][to] = calls[from].count_to(to, size);
    rows[from][from] += count - calls[from].input.numel();
  }
  return rows;
}

/// The input of `member`, with zeros up to `count` where they change nothing that it sends others.
Tensor padded_input(const Call& call, int member, int size, int64_t count) {
  const Tensor& input = call.input;
  int64_t before = 0;
  for (int to = 0; to < member && call.collective == Collective::all_to_all; ++to) {
    before += call.count_to(to, size);
  }
  return concatenate(std::array{input.view(0, {before}),
                                Tensor::zeros(input.dtype(), {count - input.numel()}),
                                input.view(before, {input.numel() - before})});
}

Args args_of(const TraceEntry& entry, int64_t count) {
  Args args;
  args.set("collective", std::string(name(entry.collective)));
  if (reduces(entry.collective)) args.set("op", std::string(name(entry.reduction.op)));
  if (entry.reduction.op == ReduceOp::premul_sum) {
    args.set("scalar", number_arg(entry.reduction.scalar));
  }
  if (has_root(entry.collective)) args.set("root", int64_t{entry.root});
  const bool has_splits = std::any_of(entry.calls.begin(), entry.calls.end(),
                                      [](const Call& call) { return !call.send_splits.empty(); });
  if (has_splits) args.set("splits", padded_splits(entry.calls, count));
  return args;
}

}  // namespace

Case case_of(const TraceEntry& entry, const Profile& profile) {
  const int size = entry.group.size();
  const bool is_message = entry.collective == Collective::send_receive;
  int64_t count = is_message ? entry.count : 0;
  for (const Call& call : entry.calls) count = std::max(count, call.input.numel());

  Input input{entry.dtype, {count}};
  if (is_message || count * size > max_traced_elements) {
    input.seed = 0;
  } else {
    for (int member = 0; member < size; ++member) {
      input.terms.push_back(padded_input(entry.calls[member], member, size, count));
    }
  }
  return {.property = "collective",
          .mesh = Mesh{size},
          .inputs = {std::move(input)},
          .args = args_of(entry, count),
          .profile = profile,
          .name = is_message ? "" : entry.calls[0].origin};
}

}  // namespace rankcheck::python
