#include "properties/collective/settings.h"

#include <cmath>

namespace rankcheck {
namespace {

void validate_splits(const Integers& splits, int size, int64_t count) {
  int64_t total = 0;
  for (const int64_t split : splits) {
    if (split < 0 || split > count)
      throw BadInput("args.splits: {} is not between 0 and {}", split, count);
    total += split;
  }
  if (std::ssize(splits) != size || total != count) {
    throw BadInput(
        "args.splits: a rank sends its {} elements in {} splits, but {} splits add up to {}", count,
        size, splits.size(), total);
  }
}

}  // namespace

CollectiveSettings::CollectiveSettings(const Case& given)
    : collective(given.args.choice<Collective>("collective", collective_names)),
      reduction(given.args.choice<ReduceOp>("op", reduce_op_names, ReduceOp::sum),
                given.args.number("scalar").value_or(1)),
      root(given.args.get<int64_t>("root", 0)),
      count(count_elements(given.inputs[0].shape)),
      shared_splits(given.args.find<Integers>("splits")),
      split_rows(given.args.find<IntegerRows>("splits")) {
  const auto only = given.args.get<int64_t>("mesh_dim", -1);
  for (int dim = 0; dim < given.mesh.ndim(); ++dim) {
    if (only < 0 || dim == only) dims.push_back(dim);
  }
  size = given.mesh.size(dims);
}

void CollectiveSettings::validate(const Case& given) const {
  const auto only_if = [&](bool applies, std::string_view key, std::string_view user) {
    if (!applies && given.args.has(key)) throw BadInput("args.{}: applies only to {}", key, user);
  };
  only_if(reduces(collective), "op", "all_reduce, reduce and reduce_scatter");
  only_if(reduction.op == ReduceOp::premul_sum, "scalar", "the op premul_sum");
  only_if(has_root(collective), "root", "reduce, gather, scatter and broadcast");
  only_if(collective == Collective::all_to_all, "splits", "all_to_all");
  if (reduction.op == ReduceOp::premul_sum && !given.args.has("scalar")) {
    throw BadInput("args.scalar: is missing; premul_sum needs it");
  }
  if (!is_floating(given.inputs[0].dtype) && given.args.find<double>("scalar") != nullptr) {
    throw BadInput("args.scalar: {} is not a value of {}", reduction.scalar,
                   name(given.inputs[0].dtype));
  }
  if (root < 0 || root >= size)
    throw BadInput("args.root: {} is outside a group of {}", root, size);
  if (shared_splits != nullptr) validate_splits(*shared_splits, size, count);
  if (given.args.has("splits") && shared_splits == nullptr) {
    if (split_rows == nullptr || std::ssize(*split_rows) != size) {
      throw BadInput("args.splits: must be a list of {0} sizes, or {0} such lists, one per sender",
                     size);
    }
    for (const Integers& row : *split_rows) validate_splits(row, size, count);
  }
  if (divides_evenly(collective, has_splits()) && count % size != 0) {
    throw BadInput("inputs[0].shape: {} cannot divide {} elements among {} ranks", name(collective),
                   count, size);
  }
}

int64_t CollectiveSettings::split(int from, int to) const {
  if (split_rows != nullptr) return (*split_rows)[from][to];
  return shared_splits != nullptr ? (*shared_splits)[to] : count / size;
}

}  // namespace rankcheck
