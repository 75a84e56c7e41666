#include "local_tensor/reduction_order.h"

namespace rankcheck {
namespace {

/// NCCL's ring: the chain starts after the member that ends up with the result.
ReductionTree nccl_chain(int size, int last) { return ring_chain(size, last + 1, 1); }

/// Gloo's ring runs the other way.
ReductionTree gloo_chain(int size, int last) { return ring_chain(size, last - 1, -1); }

/// Deals `elements` out in chunks, the first to the chain that ends at member 0.
void deal_chunks(Range elements, int64_t chunk, int size, ReductionTree (*chain_to)(int, int),
                 const SegmentVisitor& visit) {
  for (int last = 0; elements.length() > 0; ++last) {
    const int64_t stop = std::min(elements.start + chunk, elements.stop);
    visit({elements.start, stop}, chain_to(size, last));
    elements.start = stop;
  }
}

void nccl_segments(const ReductionSite& site, const SegmentVisitor& visit) {
  constexpr int64_t chunk_bytes = 2 << 20;
  constexpr int64_t pack_bytes = 16;
  const int size = site.group.size();
  if (site.collective == Collective::reduce) {
    return visit({0, site.count}, nccl_chain(size, site.root));
  }
  if (site.collective == Collective::reduce_scatter) {
    return deal_chunks({0, site.count}, site.count / size, size, nccl_chain, visit);
  }
  const int64_t round = size * (chunk_bytes / site.element_bytes);
  for (int64_t start = 0; start < site.count; start += round) {
    const int64_t count = std::min(round, site.count - start);
    const int64_t chunk = round_up(ceil_divide(count, size), pack_bytes / site.element_bytes);
    deal_chunks({start, start + count}, chunk, size, nccl_chain, visit);
  }
}

/// PyTorch's reduce-scatter all-reduces the whole and slices it, so it has the same blocks.
void gloo_segments(const ReductionSite& site, const SegmentVisitor& visit) {
  constexpr int64_t max_segment_bytes = 1 << 20;
  const int64_t size = site.group.size();
  const int64_t segments = round_up(
      std::max(2 * size, ceil_divide(site.count * site.element_bytes, max_segment_bytes)), size);
  int64_t segment = ceil_divide(site.count, segments);
  if (site.collective == Collective::reduce) {
    segment = std::min(ceil_divide(site.count, 2 * size), max_segment_bytes / site.element_bytes);
  }
  deal_chunks({0, site.count}, segments / size * segment, site.group.size(), gloo_chain, visit);
}

}  // namespace

void for_each_segment(const Profile& profile, const ReductionSite& site,
                      const SegmentVisitor& visit) {
  if (site.count == 0) return;
  switch (profile.base) {
    case Profile::Base::nccl: return nccl_segments(site, visit);
    case Profile::Base::gloo: return gloo_segments(site, visit);
    case Profile::Base::ideal: return visit({0, site.count}, nth_order(profile, site.group, 0));
  }
}

int count_orders(const Profile& profile, const Group& group) {
  return profile.base == Profile::Base::ideal ? 1 : group.size();
}

ReductionTree nth_order(const Profile& profile, const Group& group, int index) {
  switch (profile.base) {
    case Profile::Base::nccl: return nccl_chain(group.size(), index);
    case Profile::Base::gloo: return gloo_chain(group.size(), index);
    case Profile::Base::ideal: break;
  }
  return ring_chain(group.size(), 0, 1);
}

}  // namespace rankcheck
