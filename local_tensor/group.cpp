#include "local_tensor/group.h"

#include <algorithm>
#include <tuple>

#include "local_tensor/errors.h"

namespace rankcheck {

Group::Group(int size, int first, int stride)
    : size_(size), first_(first), stride_(size == 1 ? 1 : stride) {
  if (size < 1 || first < 0 || stride_ < 1) {
    throw BadInput("group: size {}, first rank {} and stride {} name no ranks", size, first,
                   stride);
  }
}

Group Group::of(std::vector<int> ranks) {
  std::vector<int> sorted = ranks;
  std::sort(sorted.begin(), sorted.end());
  if (ranks.empty() || sorted[0] < 0 ||
      std::adjacent_find(sorted.begin(), sorted.end()) != sorted.end()) {
    throw BadInput("group: [{}] is not a list of distinct ranks", fmt::join(ranks, ", "));
  }
  const int stride = ranks.size() > 1 ? ranks[1] - ranks[0] : 1;
  const bool spaced =
      stride > 0 && std::adjacent_find(ranks.begin(), ranks.end(), [&](int a, int b) {
                      return b - a != stride;
                    }) == ranks.end();
  Group group(static_cast<int>(ranks.size()), ranks[0], spaced ? stride : 1);
  if (!spaced) group.listed_ = std::make_shared<const std::vector<int>>(std::move(ranks));
  return group;
}

Group Group::tagged(int tag) const {
  Group copy = *this;
  copy.tag_ = tag;
  return copy;
}

int Group::index_of(int rank) const {
  if (listed_) {
    const auto found = std::find(listed_->begin(), listed_->end(), rank);
    return found == listed_->end() ? -1 : static_cast<int>(found - listed_->begin());
  }
  const int distance = rank - first_;
  const bool member = distance >= 0 && distance % stride_ == 0 && distance / stride_ < size_;
  return member ? distance / stride_ : -1;
}

std::vector<int> Group::ranks() const {
  std::vector<int> all(size_);
  for (int index = 0; index < size_; ++index) all[index] = (*this)[index];
  return all;
}

std::strong_ordering operator<=>(const Group& a, const Group& b) {
  const auto key = [](const Group& group) {
    return std::tuple(group.first_, group.size_, group.stride_, group.tag_, bool(group.listed_));
  };
  const std::strong_ordering order = key(a) <=> key(b);
  return std::is_neq(order) || a.listed_ == b.listed_ ? order : *a.listed_ <=> *b.listed_;
}

std::string rank_list_text(const std::vector<int>& ranks) {
  constexpr size_t most_runs = 6;
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    if (runs.size() == most_runs) {
      runs.push_back(fmt::format("and {} more", ranks.size() - first));
      break;
    }
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? fmt::to_string(ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return fmt::to_string(fmt::join(runs, ", "));
}

std::string ranks_text(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + rank_list_text(ranks);
}

}  // namespace rankcheck
