#include "harness/replay/explain.h"

#include <fmt/format.h>

#include <algorithm>

#include "local_tensor/fold.h"
#include "local_tensor/scalar.h"
#include "properties/judge/tree_results.h"

namespace rankcheck {
namespace {

bool meets_in(const LoggedStep& step, const Group& group) {
  return step.call && step.group == group && step.call->collective != Collective::send_receive &&
         !step.results.empty();
}

/// Each member's side of one call. Collectives on one group match in order.
std::vector<const Call*> calls_meeting(const std::vector<RankLog>& logs, int rank, size_t index) {
  const std::vector<LoggedStep>& steps = logs[rank].steps;
  const Group& group = steps[index].group;
  const auto earlier = std::count_if(steps.begin(), steps.begin() + static_cast<int64_t>(index),
                                     [&](const LoggedStep& step) { return meets_in(step, group); });
  std::vector<const Call*> calls;
  for (const int member : group.ranks()) {
    int64_t seen = 0;
    for (const LoggedStep& step : logs[member].steps) {
      if (meets_in(step, group) && seen++ == earlier) calls.push_back(&*step.call);
    }
  }
  return calls;
}

/// One tree for each value that some tree gives.
std::vector<ReductionTree> trees_by_value(const Reducer& reducer, std::span<const Tensor> terms) {
  std::vector<std::vector<Bits>> members;
  for (const Tensor& term : terms) members.push_back({term.bits(0)});
  const TreeResults results(reducer, members);
  std::vector<ReductionTree> trees(results.values().size());
  for (size_t i = 0; i < trees.size(); ++i) trees[i] = results.tree(i);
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
  std::vector<Tensor> terms;
  for (const Call* side : calls_meeting(simulated, rank, step)) {
    if (call.reduction.op == ReduceOp::premul_sum &&
        side->reduction.scalar != call.reduction.scalar) {
      return "No other order was tried, since the ranks have different scalars";
    }
    terms.push_back(side->input.view(element, {1}));
  }
  const Reducer reducer(profile.arithmetic(), dtype, call.reduction, size);
  const auto gives_real = [&](const ReductionTree& tree) {
    return same_value(dtype, fold(reducer, terms, tree).bits(0), real);
  };

  std::vector<ReductionTree> trees{balanced_tree(size)};
  for (const int direction : {1, -1}) {
    for (int first = 0; first < size; ++first) trees.push_back(ring_chain(size, first, direction));
  }
  const bool searchable = size <= max_enumerated_terms;
  if (searchable && std::ranges::none_of(trees, gives_real)) trees = trees_by_value(reducer, terms);
  const auto found = std::ranges::find_if(trees, gives_real);
  const std::string terms_text = to_string(concatenate(terms), max_enumerated_terms);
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
