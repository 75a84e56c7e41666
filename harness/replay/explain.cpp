#include "harness/replay/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "local_tensor/fold.h"
#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

/// Every tree is tried up to this size, at 3^size splits.
constexpr int most_members_searched = 8;

bool meets_in(const LoggedStep& step, const Group& group) {
  return step.call && step.group == group && step.call->collective != Collective::send_receive &&
         !step.results.empty();
}

/// Each member's term at `position`. Collectives on one group match in order.
std::vector<Tensor> terms_at(const std::vector<RankLog>& logs, int rank, size_t index,
                             int64_t position) {
  const std::vector<LoggedStep>& steps = logs[rank].steps;
  const Group& group = steps[index].group;
  const auto earlier = std::count_if(steps.begin(), steps.begin() + static_cast<int64_t>(index),
                                     [&](const LoggedStep& step) { return meets_in(step, group); });
  std::vector<Tensor> terms;
  for (const int member : group.ranks()) {
    int64_t seen = 0;
    for (const LoggedStep& step : logs[member].steps) {
      if (meets_in(step, group) && seen++ == earlier) {
        terms.push_back(step.call->input.view(position, {1}));
      }
    }
  }
  return terms;
}

/// One tree for each value that some tree gives. Subsets of the members are built up from smaller
/// ones, keeping a single tree per running result.
std::vector<ReductionTree> trees_by_value(const Reducer& reducer, std::span<const Tensor> terms) {
  const auto bytes = [](auto& bits) { return reinterpret_cast<std::byte*>(&bits); };
  std::vector<std::map<Bits, ReductionTree>> by_subset(size_t{1} << terms.size());
  for (size_t member = 0; member < terms.size(); ++member) {
    by_subset[size_t{1} << member][terms[member].bits(0)];
  }
  for (size_t all = 1; all < by_subset.size(); ++all) {
    for (size_t own = (all - 1) & all; own > 0; own = (own - 1) & all) {
      const size_t other = all ^ own;
      for (const auto& [own_value, own_tree] : by_subset[own]) {
        for (const auto& [other_value, other_tree] : by_subset[other]) {
          Bits value = own_value;
          Bits received = other_value;
          if (other_tree.empty()) reducer.start(bytes(received), bytes(received), 1);
          (reducer.*(own_tree.empty() ? &Reducer::absorb : &Reducer::merge))(
              bytes(value), bytes(received), bytes(value), 1);
          const auto [entry, is_new] = by_subset[all].try_emplace(value, other_tree);
          if (!is_new) continue;
          ReductionTree& tree = entry->second;
          tree.insert(tree.end(), own_tree.begin(), own_tree.end());
          tree.push_back({own_tree.empty() ? std::countr_zero(own) : own_tree.back().into,
                          other_tree.empty() ? std::countr_zero(other) : other_tree.back().into});
        }
      }
    }
  }
  std::vector<ReductionTree> trees;
  for (auto& [value, tree] : by_subset.back()) trees.push_back(std::move(tree));
  return trees;
}

}  // namespace

std::string explain_reduced_element(const Profile& profile, const std::vector<RankLog>& simulated,
                                    int rank, size_t step, int64_t element, Bits real) {
  const Call& call = *simulated[rank].steps[step].call;
  const Group& group = simulated[rank].steps[step].group;
  const int size = group.size();
  const DType dtype = call.input.dtype();
  if (call.collective == Collective::reduce_scatter) {
    element += group.index_of(rank) * call.receive_count;
  }
  const std::vector<Tensor> terms = terms_at(simulated, rank, step, element);
  const Reducer reducer(profile.arithmetic(), dtype, call.reduction, size);
  const auto gives_real = [&](const ReductionTree& tree) {
    return same_value(dtype, fold(reducer, terms, tree).bits(0), real);
  };

  std::vector<ReductionTree> trees{balanced_tree(size)};
  for (const int direction : {1, -1}) {
    for (int first = 0; first < size; ++first) trees.push_back(ring_chain(size, first, direction));
  }
  const bool searchable = size <= most_members_searched;
  if (searchable && std::ranges::none_of(trees, gives_real)) trees = trees_by_value(reducer, terms);
  const auto found = std::ranges::find_if(trees, gives_real);
  const std::string terms_text = to_string(concatenate(terms), most_members_searched);
  if (found == trees.end()) {
    return fmt::format("{} explains it; the terms are {}",
                       searchable ? "No reduction order" : "No ring in rank order or balanced tree",
                       terms_text);
  }
  std::string predicted;
  for_each_segment(profile,
                   {call.collective, group, call.input.numel(), size_bytes(dtype), call.root,
                    reducer.premultiplies()},
                   [&](Range elements, const ReductionTree& tree) {
                     if (elements.start <= element && element < elements.stop) {
                       predicted = to_string(tree, reducer.op());
                     }
                   });
  return fmt::format(
      "Another reduction order explains it: {}, where the profile has {}; the terms are {}",
      to_string(*found, reducer.op()), predicted, terms_text);
}

}  // namespace rankcheck
