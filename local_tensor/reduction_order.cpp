#include "local_tensor/reduction_order.h"

#include <fmt/format.h>

#include <set>

#include "local_tensor/nccl_order.h"

namespace rankcheck {
namespace {

/// Gloo's ring runs the other way from NCCL's.
ReductionTree gloo_chain(std::span<const int> ring, int last) {
  return relabel(ring_chain(static_cast<int>(ring.size()), last - 1, -1), ring);
}

/// PyTorch's reduce-scatter all-reduces the whole and slices it, so it has the same blocks.
void gloo_segments(const Wiring& wiring, const ReductionSite& site, const SegmentVisitor& visit) {
  constexpr int64_t max_segment_bytes = 1 << 20;
  const int64_t size = site.group.size();
  const int64_t segments = round_up(
      std::max(2 * size, ceil_divide(site.count * site.element_bytes, max_segment_bytes)), size);
  int64_t segment = ceil_divide(site.count, segments);
  if (site.collective == Collective::reduce) {
    segment = std::min(ceil_divide(site.count, 2 * size), max_segment_bytes / site.element_bytes);
  }
  const int64_t block = segments / size * segment;
  const std::vector<int> ring = wiring.ring(0, site.group.size());
  for (int last = 0; last * block < site.count; ++last) {
    visit({last * block, std::min((last + 1) * block, site.count)}, gloo_chain(ring, last));
  }
}

const LearnedOrder* find_learned(const Tuning& tuning, const ReductionSite& site) {
  if (!tuning.learned) return nullptr;
  const auto found = tuning.learned->find(site.key());
  return found == tuning.learned->end() ? nullptr : &found->second;
}

/// The trees besides the chains round the group's rings.
std::vector<ReductionTree> other_orders(const Tuning& tuning, const Group& group) {
  std::set<ReductionTree> trees;
  const NcclSettings& nccl = tuning.nccl;
  for (int channel = 0; nccl.algorithm == Algorithm::tree && channel < nccl.channels; ++channel) {
    trees.insert(nccl_tree(nccl, tuning.wiring(group), channel, group.size()));
  }
  if (tuning.learned) {
    for (const auto& [site, order] : *tuning.learned) {
      if (site.group == group.tagged(0)) trees.insert(order.trees.begin(), order.trees.end());
    }
  }
  return {trees.begin(), trees.end()};
}

int count_chains(const Profile& profile, const Group& group) {
  return std::max(1, group.size() * count_rings(profile, group));
}

}  // namespace

ReductionSite ReductionSite::key() const {
  return {collective,
          group.tagged(0),
          count,
          element_bytes,
          collective == Collective::reduce ? root : 0,
          premultiplied};
}

std::string to_string(const ReductionSite& site) {
  return fmt::format(
      "{}{} of {} {}{}-byte elements on {}", name(site.collective),
      site.collective == Collective::reduce ? fmt::format(" to root {}", site.root) : "",
      site.count, site.premultiplied ? "premultiplied " : "", site.element_bytes,
      ranks_text(site.group.ranks()));
}

std::optional<ReductionSite> site_where_order_shows(const Arithmetic& arithmetic,
                                                    const Group& group, const Call& call) {
  const DType dtype = call.input.dtype();
  const ReduceOp op = call.reduction.op;
  if (!reduces(call.collective) || !is_floating(dtype) || group.size() == 1 ||
      call.input.numel() == 0 || (selects(op) && arithmetic.min_max != NanRule::keep_own)) {
    return std::nullopt;
  }
  const bool premultiplied = arithmetic.premultiplies(op, dtype);
  return ReductionSite{call.collective,   group,     call.input.numel(),
                       size_bytes(dtype), call.root, premultiplied}
      .key();
}

std::optional<ReductionSite> find_unlearned_site(const Profile& profile, const Group& group,
                                                 const Call& call) {
  if (!profile.tuning().learned) return std::nullopt;
  auto site = site_where_order_shows(profile.arithmetic(), group, call);
  if (site && find_learned(profile.tuning(), *site) != nullptr) site.reset();
  return site;
}

void for_each_segment(const Profile& profile, const ReductionSite& site,
                      const SegmentVisitor& visit) {
  if (site.count == 0) return;
  const Tuning& tuning = profile.tuning();
  if (const LearnedOrder* order = find_learned(tuning, site)) return order->for_each_segment(visit);
  const Wiring& wiring = tuning.wiring(site.group);
  switch (profile.base) {
    case Profile::Base::nccl: return nccl_segments(tuning.nccl, wiring, site, visit);
    case Profile::Base::gloo: return gloo_segments(wiring, site, visit);
    case Profile::Base::ideal: return visit({0, site.count}, nth_order(profile, site.group, 0));
  }
}

int count_rings(const Profile& profile, const Group& group) {
  if (profile.base == Profile::Base::ideal) return 0;
  const Tuning& tuning = profile.tuning();
  const auto rings = static_cast<int>(tuning.wiring(group).rings.size());
  return std::clamp(rings, 1, tuning.nccl.channels);
}

int count_orders(const Profile& profile, const Group& group) {
  return count_chains(profile, group) +
         static_cast<int>(other_orders(profile.tuning(), group).size());
}

ReductionTree nth_order(const Profile& profile, const Group& group, int index) {
  const int size = group.size();
  const int chains = count_chains(profile, group);
  if (index >= chains) return other_orders(profile.tuning(), group).at(index - chains);
  if (profile.base == Profile::Base::ideal) return ring_chain(size, 0, 1);
  const std::vector<int> ring = profile.tuning().wiring(group).ring(index / size, size);
  return (profile.base == Profile::Base::nccl ? nccl_chain : gloo_chain)(ring, index % size);
}

}  // namespace rankcheck
