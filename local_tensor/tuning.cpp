#include "local_tensor/tuning.h"

#include <numeric>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

void require_within(std::string_view setting, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most) {
    throw BadInput("{} must be from {} to {}, not {}", setting, least, most, value);
  }
}

void validate_tree(const ReductionTree& tree, const Group& group) {
  std::vector<bool> holds(group.size(), true);
  const auto held = [&](int member) {
    return member >= 0 && member < group.size() && holds[member];
  };
  bool fits = std::ssize(tree) + 1 == group.size();
  for (const auto [into, from] : tree) {
    fits = fits && into != from && held(into) && held(from);
    if (fits) holds[from] = false;
  }
  if (!fits) {
    throw BadInput("a tree for {} must merge each of the members 0 to {} exactly once",
                   ranks_text(group.ranks()), group.size() - 1);
  }
}

void validate_wiring(Profile::Base base, const Group& group, const Wiring& wiring) {
  const bool is_nccl = base == Profile::Base::nccl;
  require_within("the number of rings", std::ssize(wiring.rings), 0, is_nccl ? max_channels : 1);
  require_within("the number of trees", std::ssize(wiring.trees), 0, is_nccl ? max_channels : 0);
  for (const std::vector<int>& ring : wiring.rings) {
    std::vector<int> sorted = ring;
    std::sort(sorted.begin(), sorted.end());
    if (sorted != Group(group.size()).ranks()) {
      throw BadInput("a ring for {} must list each of the members 0 to {} once, not [{}]",
                     ranks_text(group.ranks()), group.size() - 1, fmt::join(ring, ", "));
    }
  }
  for (const ReductionTree& tree : wiring.trees) validate_tree(tree, group);
}

void validate_order(const ReductionSite& site, const LearnedOrder& order) {
  if (!reduces(site.collective)) {
    throw BadInput("{} reduces nothing, so it has no order", name(site.collective));
  }
  require_within("a root", site.root, 0, site.group.size() - 1);
  require_within("element_bytes", site.element_bytes, 1, 8);
  for (const ReductionTree& tree : order.trees) validate_tree(tree, site.group);
  int64_t covered = 0;
  for (const auto [length, tree] : order.stretches) {
    require_within("the length of a stretch", length, 1, site.count);
    require_within("the tree of a stretch", tree, 0, std::ssize(order.trees) - 1);
    covered = checked_add(covered, length);
  }
  if (covered != site.count) {
    throw BadInput("the stretches of {} cover {} elements", to_string(site), covered);
  }
}

}  // namespace

int64_t NcclSettings::buffer_size() const {
  constexpr std::array<int64_t, protocol_names.size()> defaults = {4194304, 524288, 4915200};
  return buffer_bytes.value_or(defaults[static_cast<size_t>(protocol)]);
}

std::string nccl_version_text(int version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

std::vector<int> Wiring::ring(int channel, int size) const {
  return rings.empty() ? Group(size).ranks() : rings[channel % rings.size()];
}

void LearnedOrder::for_each_segment(const SegmentVisitor& visit) const {
  int64_t start = 0;
  for (const auto [length, tree] : stretches) {
    visit({start, start + length}, trees[tree]);
    start += length;
  }
}

const Wiring& Tuning::wiring(const Group& group) const {
  static const Wiring plain;
  const auto found = groups.empty() ? groups.end() : groups.find(group.tagged(0));
  return found == groups.end() ? plain : found->second;
}

void validate_tuning(Profile::Base base, const Tuning& tuning) {
  constexpr int64_t least_buffer_bytes = 1 << 14;
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  const NcclSettings& nccl = tuning.nccl;
  if (base != Profile::Base::nccl && nccl != NcclSettings()) {
    throw BadInput("{} takes none of NCCL's settings", name(base));
  }
  if (base == Profile::Base::ideal && !tuning.groups.empty()) {
    throw BadInput("ideal has no rings or trees");
  }
  require_within("channels", nccl.channels, 1, max_channels);
  require_within("buffer_bytes", nccl.buffer_bytes.value_or(most), least_buffer_bytes, most);
  require_within("channel_bytes", nccl.channel_bytes.value_or(0), 0, most);
  require_within("ranks_per_node", nccl.ranks_per_node, 0, most);
  for (const auto& [group, wiring] : tuning.groups) validate_wiring(base, group, wiring);
  if (!tuning.learned) return;
  for (const auto& [site, order] : *tuning.learned) validate_order(site, order);
}

}  // namespace rankcheck
