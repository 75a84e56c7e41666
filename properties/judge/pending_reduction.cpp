#include "properties/judge/pending_reduction.h"

#include "local_tensor/fold.h"
#include "properties/judge/tree_results.h"

namespace rankcheck {
namespace {

Mesh shape_of_axes(const std::vector<PendingReduction::Axis>& axes) {
  Shape sizes;
  for (const auto& axis : axes) sizes.push_back(axis.group.size());
  return sizes.empty() ? Mesh() : Mesh(sizes);
}

}  // namespace

PendingReduction::PendingReduction(std::vector<Axis> axes, bool commute, const Group& merged)
    : axes_(std::move(axes)), shape_(shape_of_axes(axes_)) {
  constexpr size_t most_permuted = 3;
  Plan plan;
  Stage all{{}, {axes_.empty() ? Reduction{} : axes_[0].reduction, merged}};
  for (int dim = 0; dim < std::ssize(axes_); ++dim) {
    plan.push_back({{dim}, axes_[dim]});
    all.dims.push_back(dim);
  }
  plans_.push_back(plan);
  if (!commute || axes_.size() < 2) return;
  if (plan.size() > most_permuted) plans_.emplace_back(plan.rbegin(), plan.rend());
  while (plan.size() <= most_permuted &&
         std::next_permutation(plan.begin(), plan.end(),
                               [](const Stage& a, const Stage& b) { return a.dims < b.dims; })) {
    plans_.push_back(plan);
  }
  if (!(has(ReduceOp::sum) && has(ReduceOp::avg))) plans_.push_back({all});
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

bool PendingReduction::enumerable() const { return shape_.world_size() <= max_enumerated_terms; }

/// Each stage leaves its results at position 0 of its dims, where the next one picks them up.
template <class Item, class Reduce>
Item PendingReduction::run_plan(const Plan& plan, std::vector<Item> items, Reduce reduce) const {
  MeshDims done;
  std::vector<Item> members;
  for (size_t stage = 0; stage < plan.size(); ++stage) {
    const MeshDims& dims = plan[stage].dims;
    done.insert(done.end(), dims.begin(), dims.end());
    for (int first = 0; first < shape_.world_size(); ++first) {
      if (shape_.coordinate(first, done) != 0) continue;
      members.clear();
      for (int index = 0; index < shape_.size(dims); ++index) {
        members.push_back(std::move(items[shape_.move(first, dims, index)]));
      }
      items[first] = reduce(stage, members);
    }
  }
  return std::move(items[0]);
}

Tensor PendingReduction::ideal(std::span<const Tensor> terms) const {
  if (axes_.empty()) return terms[0];
  if (axes_.size() == 1) return fold_ideal(terms, axes_[0].reduction);
  return run_plan(plans_[0], std::vector(terms.begin(), terms.end()),
                  [&](size_t stage, const std::vector<Tensor>& members) {
                    return fold_ideal(members, axes_[stage].reduction);
                  });
}

Tensor PendingReduction::by_profile(std::span<const Tensor> terms, const Profile& profile,
                                    const std::vector<std::optional<int>>& receivers,
                                    bool last_first) const {
  Plan plan = plans_[0];
  if (last_first && plans_.size() > 1) std::reverse(plan.begin(), plan.end());
  return run_plan(
      plan, std::vector(terms.begin(), terms.end()),
      [&](size_t stage, const std::vector<Tensor>& members) {
        const auto& [reduction, group] = plan[stage].axis;
        const DType dtype = members[0].dtype();
        const Reducer reducer(profile.arithmetic(), dtype, reduction, group.size());
        if (const std::optional<int> receiver = receivers[plan[stage].dims[0]]) {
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
    try_profile_orders(plans_[i], elements, arithmetic, profile, finish);
  }
  for (size_t i = 0; i < plans_.size() && !elements.empty() && enumerable(); ++i) {
    try_every_tree(plans_[i], elements, arithmetic, finish);
  }
}

void PendingReduction::try_profile_orders(const Plan& plan, Unexplained& elements,
                                          const Arithmetic& arithmetic, const Profile& profile,
                                          const Transform& transform) {
  int64_t combinations = 1;
  for (const Stage& stage : plan) combinations *= count_orders(profile, stage.axis.group);
  const int64_t first = likely_order_;
  int64_t most_explained = 0;
  std::vector<ReductionTree> trees(plan.size());
  for (int64_t tried = 0; tried < combinations && !elements.empty(); ++tried) {
    const int64_t combination = (first + tried) % combinations;
    int64_t digits = combination;
    for (size_t stage = 0; stage < plan.size(); ++stage) {
      const int count = count_orders(profile, plan[stage].axis.group);
      trees[stage] = nth_order(profile, plan[stage].axis.group, static_cast<int>(digits % count));
      digits /= count;
    }
    const int64_t before = elements.size();
    elements.discard_matching(transform(
        run_plan(plan, elements.terms, [&](size_t stage, const std::vector<Tensor>& members) {
          const Axis& axis = plan[stage].axis;
          return fold(Reducer(arithmetic, members[0].dtype(), axis.reduction, axis.group.size()),
                      members, trees[stage]);
        })));
    if (before - elements.size() > most_explained) {
      most_explained = before - elements.size();
      likely_order_ = combination;
    }
  }
}

void PendingReduction::try_every_tree(const Plan& plan, Unexplained& elements,
                                      const Arithmetic& arithmetic,
                                      const Transform& transform) const {
  const DType dtype = elements.terms[0].dtype();
  elements.discard([&](int64_t index) {
    std::vector<std::vector<Bits>> terms;
    for (const Tensor& term : elements.terms) terms.push_back({term.bits(index)});
    const std::vector<Bits> values =
        run_plan(plan, std::move(terms), [&](size_t stage, const auto& members) {
          const Axis& axis = plan[stage].axis;
          return TreeResults(Reducer(arithmetic, dtype, axis.reduction, axis.group.size()), members)
              .values();
        });
    const Tensor results = transform(Tensor::from_bits(dtype, {std::ssize(values)}, values));
    for (int64_t i = 0; i < results.numel(); ++i) {
      if (equivalent(results.dtype(), results.bits(i), elements.observed.bits(index))) return true;
    }
    return false;
  });
}

}  // namespace rankcheck
