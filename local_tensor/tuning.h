#pragma once

// What a tuned or learned profile adds to its base. Members are positions in their group.

#include <map>
#include <optional>

#include "local_tensor/reduction_order.h"

namespace rankcheck {

/// How NCCL all-reduces. Its other reductions always go round a ring.
enum class Algorithm : uint8_t { ring, tree };
enum class Protocol : uint8_t { simple, ll, ll128 };

inline constexpr std::array<std::string_view, 2> algorithm_names = {"ring", "tree"};
inline constexpr std::array<std::string_view, 3> protocol_names = {"simple", "ll", "ll128"};

inline constexpr int max_channels = 64;

/// The settings that decide NCCL's order, short of how its ranks are connected.
struct NcclSettings {
  Algorithm algorithm = Algorithm::ring;
  Protocol protocol = Protocol::simple;
  int channels = 1;
  /// The protocol's `NCCL_*BUFFSIZE`, which sets the size of a ring's chunks.
  std::optional<int64_t> buffer_bytes;
  /// A collective takes one channel for each this many bytes; with 0 it takes them all.
  std::optional<int64_t> channel_bytes;
  /// As `ncclGetVersion` gives it. The split over channels changed in 2.29.2.
  int version = 22809;
  /// Shapes the tree: consecutive members share a node. With 0, they all do.
  int ranks_per_node = 0;

  /// `buffer_bytes`, or the protocol's default.
  int64_t buffer_size() const;

  friend bool operator==(const NcclSettings&, const NcclSettings&) = default;
};

/// `2.28.9`
std::string nccl_version_text(int version);

/// How one group is connected, channel by channel. A short list repeats, and an empty one leaves
/// the base's own: the ring 0, 1, 2, ... and the tree that the settings give.
struct Wiring {
  std::vector<std::vector<int>> rings;
  std::vector<ReductionTree> trees;

  /// The ring of `channel` in a group of `size`.
  std::vector<int> ring(int channel, int size) const;

  friend bool operator==(const Wiring&, const Wiring&) = default;
};

/// The tree of every element at one site.
struct LearnedOrder {
  struct Stretch {
    int64_t length;
    /// A position in `trees`.
    int tree;

    friend bool operator==(const Stretch&, const Stretch&) = default;
  };

  std::vector<ReductionTree> trees;
  std::vector<Stretch> stretches;

  void for_each_segment(const SegmentVisitor& visit) const;

  friend bool operator==(const LearnedOrder&, const LearnedOrder&) = default;
};

using LearnedOrders = std::map<ReductionSite, LearnedOrder>;

struct Tuning {
  NcclSettings nccl;
  /// By untagged group.
  std::map<Group, Wiring> groups;
  /// By `ReductionSite::key`. A profile that has this refuses the sites that it does not cover.
  std::optional<LearnedOrders> learned;

  const Wiring& wiring(const Group& group) const;

  friend bool operator==(const Tuning&, const Tuning&) = default;
};

/// Throws BadInput for a setting out of range or foreign to `base`, or a ring, tree or learned
/// order that does not fit its group.
void validate_tuning(Profile::Base base, const Tuning& tuning);

}  // namespace rankcheck
