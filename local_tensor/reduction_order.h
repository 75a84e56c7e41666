#pragma once

// In which order a profile reduces each element.

#include <functional>
#include <optional>

#include "local_tensor/call.h"
#include "local_tensor/group.h"
#include "local_tensor/layout.h"
#include "local_tensor/profile.h"
#include "local_tensor/reduction_tree.h"

namespace rankcheck {

/// All that the order of a reducing collective depends on. Values never matter.
struct ReductionSite {
  Collective collective;
  Group group;
  /// Elements in each member's input.
  int64_t count;
  int64_t element_bytes;
  int root = 0;
  /// Whether terms are scaled first. An unpinned NCCL may pick another algorithm for that.
  bool premultiplied = false;

  /// The same site without what cannot matter: the group's tag, and the root of a rootless call.
  ReductionSite key() const;

  // NOLINTNEXTLINE(modernize-use-nullptr): the default compares with a literal 0.
  friend auto operator<=>(const ReductionSite&, const ReductionSite&) = default;
};

/// `all_reduce of 5 4-byte elements on ranks 0-2`
std::string to_string(const ReductionSite& site);

/// The key of the call's site, unless every order gives the same bits.
std::optional<ReductionSite> site_where_order_shows(const Arithmetic& arithmetic,
                                                    const Group& group, const Call& call);

/// The same, but only where `profile` is a learned one and has not learned that site.
std::optional<ReductionSite> find_unlearned_site(const Profile& profile, const Group& group,
                                                 const Call& call);

using SegmentVisitor = std::function<void(Range elements, const ReductionTree& tree)>;

/// Visits, in order, the stretches of the input that are reduced by one tree each.
void for_each_segment(const Profile& profile, const ReductionSite& site,
                      const SegmentVisitor& visit);

/// The trees that the profile may use in `group`, for any collective, count and element.
int count_orders(const Profile& profile, const Group& group);
ReductionTree nth_order(const Profile& profile, const Group& group, int index);

/// Orders come ring by ring, `group.size()` for each of this many. Those of one ring are the same
/// chain started at each member in turn.
int count_rings(const Profile& profile, const Group& group);

}  // namespace rankcheck
