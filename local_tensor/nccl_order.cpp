#include "local_tensor/nccl_order.h"

namespace rankcheck {
namespace {

constexpr int64_t pack_bytes = 16;

bool uses_tree(const NcclSettings& settings, const ReductionSite& site) {
  return settings.algorithm == Algorithm::tree && site.collective == Collective::all_reduce;
}

/// The protocol's threads, times the bytes that each must have before a channel is added.
int64_t bytes_per_channel(const NcclSettings& settings, const ReductionSite& site) {
  if (settings.channel_bytes) return *settings.channel_bytes;
  switch (settings.protocol) {
    case Protocol::ll:
      return int64_t{512} * 8 * (uses_tree(settings, site) ? 1 : site.group.size());
    case Protocol::ll128: return int64_t{640} * 8;
    case Protocol::simple: break;
  }
  return int64_t{512} * 64;
}

int64_t chunk_bytes(const NcclSettings& settings) {
  const int64_t buffer = settings.buffer_size();
  const auto round_down = [](int64_t bytes, int64_t grain) { return bytes / grain * grain; };
  switch (settings.protocol) {
    case Protocol::ll: return round_down(buffer / 16, 16);
    case Protocol::ll128: return round_down(buffer * 15 / 128, 1920);
    case Protocol::simple: break;
  }
  return round_down(buffer / 2, 512);
}

/// The children of `node` in the first of NCCL's two binary trees; -1 for one that is absent.
std::array<int, 2> binary_children(int node, int nodes) {
  if (node == 0) {
    return {-1, nodes > 1 ? static_cast<int>(std::bit_floor(unsigned(nodes - 1))) : -1};
  }
  const int half = (node & -node) / 2;
  int right = half;
  while (right > 0 && node + right >= nodes) right /= 2;
  return {half > 0 ? node - half : -1, right > 0 ? node + right : -1};
}

/// Nodes form a binary tree, and the members of each a chain. A node's first child hangs from its
/// second member, and its second child from its first.
struct TreeBuilder {
  int size;
  int per_node;
  bool second_tree;
  int nodes = static_cast<int>(ceil_divide(size, per_node));
  ReductionTree merges;

  /// Adds the merges of the subtree of `node`, and returns the member that holds their result.
  int add_subtree(int node) {
    const int label = !second_tree ? node : nodes % 2 == 0 ? nodes - 1 - node : (node + 1) % nodes;
    const int first = label * per_node;
    const int last = std::min(first + per_node, size) - 1;
    const std::array<int, 2> parents = {std::min(first + 1, last), first};
    const std::array<int, 2> children = binary_children(node, nodes);
    for (int member = last; member >= first; --member) {
      if (member < last) merges.push_back({member, member + 1});
      for (size_t side = 0; side < 2; ++side) {
        if (parents[side] != member || children[side] < 0) continue;
        const int child = add_subtree(children[side]);
        merges.push_back({member, child});
      }
    }
    return first;
  }
};

void ring_all_reduce(std::span<const int> ring, Range part, int64_t full_chunk, int64_t pack,
                     const SegmentVisitor& visit) {
  const auto size = static_cast<int>(ring.size());
  while (part.length() > 0) {
    const int64_t chunk = std::min(full_chunk, round_up(ceil_divide(part.length(), size), pack));
    for (int last = 0; last < size && part.length() > 0; ++last) {
      const int64_t stop = std::min(part.start + chunk, part.stop);
      visit({part.start, stop}, nccl_chain(ring, last));
      part.start = stop;
    }
  }
}

ReductionTree chain_to_member(std::span<const int> ring, int member) {
  return nccl_chain(ring,
                    static_cast<int>(std::find(ring.begin(), ring.end(), member) - ring.begin()));
}

}  // namespace

SmallVector<Range, 2> nccl_channel_parts(const NcclSettings& settings, const ReductionSite& site) {
  const bool scatters = site.collective == Collective::reduce_scatter;
  const int64_t count = scatters ? site.count / site.group.size() : site.count;
  const int64_t threshold = bytes_per_channel(settings, site);
  const int64_t wanted =
      threshold == 0
          ? settings.channels
          : std::clamp<int64_t>(site.count * site.element_bytes / threshold, 1, settings.channels);

  int64_t traffic_per_byte = scatters                                    ? site.group.size()
                             : site.collective == Collective::all_reduce ? 2
                                                                         : 1;
  if (settings.protocol == Protocol::ll) traffic_per_byte *= 4;
  const int64_t traffic = count * site.element_bytes * traffic_per_byte;
  const bool newer = settings.version >= 22902;
  const int64_t least_traffic = newer ? 32768 : 16384;
  const int64_t share = newer ? round_up(std::max(least_traffic, traffic) / wanted, pack_bytes)
                              : std::max(least_traffic, traffic / wanted);
  const int64_t cell_bytes = round_up(ceil_divide(least_traffic, traffic_per_byte), pack_bytes);
  const int64_t part =
      cell_bytes * ceil_divide(share, cell_bytes * traffic_per_byte) / site.element_bytes;

  SmallVector<Range, 2> parts;
  for (int64_t start = 0; start < count; start = parts.back().stop) {
    const bool is_last = std::ssize(parts) + 1 == settings.channels;
    parts.push_back({start, is_last ? count : std::min(start + part, count)});
  }
  return parts;
}

ReductionTree nccl_chain(std::span<const int> ring, int last) {
  return relabel(ring_chain(static_cast<int>(ring.size()), last + 1, 1), ring);
}

ReductionTree nccl_tree(const NcclSettings& settings, const Wiring& wiring, int channel, int size) {
  if (!wiring.trees.empty()) return wiring.trees[channel % wiring.trees.size()];
  const int per_node = settings.ranks_per_node > 0 ? std::min(settings.ranks_per_node, size) : size;
  TreeBuilder builder{size, per_node, /*second_tree=*/channel % 2 == 1};
  builder.add_subtree(0);
  return std::move(builder.merges);
}

void nccl_segments(const NcclSettings& settings, const Wiring& wiring, const ReductionSite& site,
                   const SegmentVisitor& visit) {
  const int size = site.group.size();
  const SmallVector<Range, 2> parts = nccl_channel_parts(settings, site);
  const auto channels = static_cast<int>(parts.size());
  SmallVector<std::vector<int>, 2> rings;
  for (int channel = 0; channel < channels; ++channel) rings.push_back(wiring.ring(channel, size));

  const bool scatters = site.collective == Collective::reduce_scatter;
  for (int receiver = 0; receiver < (scatters ? size : 1); ++receiver) {
    const int64_t offset = receiver * (site.count / size);
    for (int channel = 0; channel < channels; ++channel) {
      const Range part{offset + parts[channel].start, offset + parts[channel].stop};
      if (uses_tree(settings, site)) {
        visit(part, nccl_tree(settings, wiring, channel, size));
      } else if (site.collective == Collective::all_reduce) {
        ring_all_reduce(rings[channel], part, chunk_bytes(settings) / site.element_bytes,
                        pack_bytes / site.element_bytes, visit);
      } else {
        visit(part, chain_to_member(rings[channel], scatters ? receiver : site.root));
      }
    }
  }
}

}  // namespace rankcheck
