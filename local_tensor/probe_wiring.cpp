#include <fmt/format.h>

#include <algorithm>

#include "local_tensor/nccl_order.h"
#include "local_tensor/probe.h"

namespace rankcheck {
namespace {

/// The smallest float32 site, by doubling, at which every channel has elements for every member.
ReductionSite site_for_all_channels(const NcclSettings& settings, Collective collective,
                                    const Group& group, bool premultiplied) {
  constexpr int64_t pack_elements = 4;
  ReductionSite site{collective, group, pack_elements * group.size(), 4, 0, premultiplied};
  if (settings.channels == 1) return site;
  site.count *= settings.channels;
  while (true) {
    const SmallVector<Range, 2> parts = nccl_channel_parts(settings, site);
    const bool ample = parts.back().length() >= pack_elements * group.size() * group.size();
    if (std::ssize(parts) == settings.channels && ample) return site;
    site.count *= 2;
  }
}

const ReductionTree& tree_at(const LearnedOrder& order, int64_t element) {
  auto stretch = order.stretches.begin();
  for (; element >= stretch->length; ++stretch) element -= stretch->length;
  return order.trees[stretch->tree];
}

[[noreturn]] void fail_for_no_ring(const ReductionSite& site) {
  throw NoOrderFits(fmt::format("{} does not go round a ring", to_string(site)));
}

/// The chunks of an all-reduce end at the members of the ring in turn.
std::vector<std::vector<int>> rings_from_all_reduce(const Profile& pinned, const Group& group,
                                                    const LiveReduction& live) {
  const NcclSettings& settings = pinned.tuning().nccl;
  const ReductionSite site = site_for_all_channels(settings, Collective::all_reduce, group, false);
  const LearnedOrder order = learn_order(pinned.arithmetic(), site, live);
  const SmallVector<Range, 2> parts = nccl_channel_parts(settings, site);
  std::vector<std::vector<int>> rings(parts.size());
  size_t channel = 0;
  for_each_segment(pinned, site, [&](Range chunk, const ReductionTree&) {
    if (chunk.start == parts[channel].stop) ++channel;
    if (std::ssize(rings[channel]) == group.size()) return;
    rings[channel].push_back(tree_at(order, chunk.start).back().into);
  });
  const std::vector<int> members = Group(group.size()).ranks();
  for (const std::vector<int>& ring : rings) {
    if (!std::ranges::is_permutation(ring, members)) fail_for_no_ring(site);
  }
  return rings;
}

/// Under Tree only a reduce or reduce-scatter shows the ring: a chain to root 0 is all of it.
std::vector<std::vector<int>> rings_from_reduce(const Profile& pinned, const Group& group,
                                                const LiveReduction& live) {
  const NcclSettings& settings = pinned.tuning().nccl;
  const ReductionSite site = site_for_all_channels(settings, Collective::reduce, group, true);
  const LearnedOrder order = learn_order(pinned.arithmetic(), site, live);
  std::vector<std::vector<int>> rings;
  for (const Range part : nccl_channel_parts(settings, site)) {
    const ReductionTree& tree = tree_at(order, part.start);
    std::vector<int>& ring = rings.emplace_back(1, tree.back().into);
    for (const Merge& merge : tree) ring.push_back(merge.from);
    if (nccl_chain(ring, 0) != tree) fail_for_no_ring(site);
  }
  return rings;
}

/// Whether the probes cannot tell the trees apart: when two running results meet, nothing shows
/// which of their holders adds them.
bool reduce_alike(const ReductionTree& a, const ReductionTree& b) {
  const auto form = [](const ReductionTree& tree) {
    std::vector<std::string> held(tree.size() + 1);
    for (const auto [into, from] : tree) {
      const std::string received = held[from].empty() ? fmt::to_string(from) : held[from];
      held[into] = held[into].empty() ? fmt::format("[{} {}]", into, received)
                                      : fmt::format("({} {})", std::min(held[into], received),
                                                    std::max(held[into], received));
    }
    return held[tree.back().into];
  };
  return form(a) == form(b);
}

std::vector<ReductionTree> probe_trees(const Profile& pinned, const Group& group,
                                       const LiveReduction& live) {
  const NcclSettings& settings = pinned.tuning().nccl;
  const ReductionSite site = site_for_all_channels(settings, Collective::all_reduce, group, true);
  const LearnedOrder order = learn_order(pinned.arithmetic(), site, live);
  std::vector<ReductionTree> trees;
  bool as_modelled = true;
  for (const Range part : nccl_channel_parts(settings, site)) {
    const auto channel = static_cast<int>(trees.size());
    trees.push_back(tree_at(order, part.start));
    as_modelled &= reduce_alike(trees.back(), nccl_tree(settings, {}, channel, group.size()));
  }
  if (as_modelled) trees.clear();
  return trees;
}

}  // namespace

Wiring probe_wiring(const Profile& pinned, const Group& group, const LiveReduction& live) {
  const bool is_tree = pinned.tuning().nccl.algorithm == Algorithm::tree;
  Wiring wiring;
  if (is_tree && group.size() > 1) wiring.trees = probe_trees(pinned, group, live);
  // NCCL starts every ring at member 0, which leaves two members no choice.
  if (group.size() > (pinned.base == Profile::Base::nccl ? 2 : 1)) {
    wiring.rings = (is_tree ? rings_from_reduce : rings_from_all_reduce)(pinned, group, live);
  }
  if (std::ranges::all_of(wiring.rings, std::ranges::is_sorted)) wiring.rings.clear();
  return wiring;
}

}  // namespace rankcheck
