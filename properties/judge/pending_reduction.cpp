#include "properties/judge/pending_reduction.h"

#include <numeric>

#include "local_tensor/fold.h"
#include "properties/judge/tree_results.h"

namespace rankcheck {
namespace {

/// One stage for each of `axes`, in this order.
ReductionPlan plan_in_order(const std::vector<ReductionAxis>& axes, const MeshDims& order) {
  ReductionPlan plan;
  for (auto dim = order.begin(); dim != order.end(); ++dim) {
    int stride = 1;
    for (auto later = dim + 1; later != order.end(); ++later) {
      if (*later > *dim) stride *= axes[*later].group.size();
    }
    plan.push_back({axes[*dim], *dim, stride});
  }
  return plan;
}

void try_every_tree(const ReductionPlan& plan, Unexplained& elements, const Arithmetic& arithmetic,
                    const Transform& transform) {
  const DType dtype = elements.terms[0].dtype();
  elements.discard([&](int64_t index) {
    std::vector<std::vector<Bits>> terms;
    for (const Tensor& term : elements.terms) terms.push_back({term.bits(index)});
    const std::vector<Bits> values =
        run_plan<std::vector<Bits>>(plan, terms, [&](const ReductionStage& stage, auto members) {
          return TreeResults(stage.reducer(arithmetic, dtype), members).values();
        });
    return holds_equivalent(transform(Tensor::from_bits(dtype, {std::ssize(values)}, values)),
                            elements.observed.bits(index));
  });
}

}  // namespace

PendingReduction::PendingReduction(std::vector<Axis> axes, bool commute, const Group& merged)
    : axes_(std::move(axes)), likely_orders_(axes_.size()) {
  constexpr size_t most_permuted = 3;
  MeshDims order(axes_.size());
  std::iota(order.begin(), order.end(), 0);
  plans_.push_back(plan_in_order(axes_, order));
  if (!commute || axes_.size() < 2) return;
  if (order.size() > most_permuted)
    plans_.push_back(plan_in_order(axes_, {order.rbegin(), order.rend()}));
  while (order.size() <= most_permuted && std::next_permutation(order.begin(), order.end()))
    plans_.push_back(plan_in_order(axes_, order));
  if (!(has(ReduceOp::sum) && has(ReduceOp::avg)))
    plans_.push_back({{{axes_[0].reduction, merged}}});
}

PendingReduction PendingReduction::of(const Mesh& mesh, int rank, const Placements& placements,
                                      const MeshDims& dims, DType dtype) {
  std::vector<Axis> axes;
  for (const int dim : dims) axes.push_back({placements[dim].op, mesh.group(rank, {dim})});
  return {std::move(axes), partials_commute(placements, {}, dtype), mesh.group(rank, dims)};
}

bool PendingReduction::has(ReduceOp op) const {
  return std::any_of(axes_.begin(), axes_.end(),
                     [&](const Axis& axis) { return axis.reduction.op == op; });
}

bool PendingReduction::enumerable() const {
  int terms = 1;
  for (const Axis& axis : axes_) terms *= axis.group.size();
  return terms <= max_enumerated_terms;
}

Tensor PendingReduction::ideal(std::span<const Tensor> terms) const {
  return run_plan(plans_[0], terms, [](const ReductionStage& stage, auto members) {
    return fold_ideal(members, stage.reduction);
  });
}

Tensor PendingReduction::by_profile(std::span<const Tensor> terms, const Arithmetic& arithmetic,
                                    const Profile& profile,
                                    const std::vector<std::optional<int>>& receivers,
                                    bool last_first) const {
  const auto backwards = std::find_if(plans_.begin(), plans_.end(), [&](const ReductionPlan& plan) {
    return plan.size() == axes_.size() &&
           std::ranges::is_sorted(plan, std::greater(), &ReductionStage::axis);
  });
  const ReductionPlan& plan = last_first && backwards != plans_.end() ? *backwards : plans_[0];
  return run_plan(plan, terms, [&](const ReductionStage& stage, auto members) {
    const Group& group = stage.group;
    const DType dtype = members[0].dtype();
    const Reducer reducer = stage.reducer(arithmetic, dtype);
    if (const std::optional<int> receiver = receivers[stage.axis]) {
      return fold(reducer, members,
                  nth_order(profile, group, *receiver % count_orders(profile, group)));
    }
    return fold(reducer, members, profile,
                {Collective::all_reduce, group, members[0].numel(), size_bytes(dtype)});
  });
}

void PendingReduction::explain(Unexplained& elements, const Arithmetic& arithmetic,
                               const Profile& profile, const Transform& transform) {
  const Transform finish = transform ? transform : [](const Tensor& tensor) { return tensor; };
  for (size_t i = 0; i < plans_.size() && !elements.empty(); ++i) {
    try_profile_orders(plans_[i], elements, arithmetic, profile, finish, likely_orders_);
  }
  for (size_t i = 0; i < plans_.size() && !elements.empty() && enumerable(); ++i) {
    try_every_tree(plans_[i], elements, arithmetic, finish);
  }
}

}  // namespace rankcheck
