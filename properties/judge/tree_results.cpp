#include "properties/judge/tree_results.h"

#include <algorithm>
#include <cstring>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

std::byte* bytes_of(Bits& bits) { return reinterpret_cast<std::byte*>(&bits); }

/// Pairs of operands for one step of a reducer, whose call costs far more than one pair does.
class StepBatch {
 public:
  explicit StepBatch(const Reducer& reducer)
      : reducer_(reducer), width_(size_bytes(reducer.dtype())) {}

  /// Returns the place of the pair's result, which lasts until the next pair after `run`.
  size_t add(Bits own, Bits received) {
    if (count_ == own_.size()) {
      own_.resize(2 * count_ + 64);
      received_.resize(own_.size());
    }
    std::memcpy(bytes_of(own_[0]) + count_ * width_, &own, sizeof(Bits));
    std::memcpy(bytes_of(received_[0]) + count_ * width_, &received, sizeof(Bits));
    return count_++;
  }

  void run(decltype(&Reducer::merge) step) {
    if (count_ == 0) return;
    (reducer_.*step)(bytes_of(own_[0]), bytes_of(received_[0]), bytes_of(own_[0]),
                     static_cast<int64_t>(std::exchange(count_, 0)));
  }

  Bits result(size_t place) {
    Bits bits = 0;
    std::memcpy(&bits, bytes_of(own_[0]) + place * width_, sizeof(Bits));
    return bits & ~Bits{0} >> (64 - 8 * width_);
  }

 private:
  const Reducer& reducer_;
  size_t width_;
  size_t count_ = 0;
  /// Packed elements, with room to read and write each as a whole `Bits`.
  std::vector<Bits> own_;
  std::vector<Bits> received_;
};

}  // namespace

TreeResults::TreeResults(const Reducer& reducer, std::span<const std::vector<Bits>> members) {
  invariant(members.size() <= max_enumerated_terms, "only small groups are enumerated");
  running_.resize(size_t{1} << members.size());
  // Until its batch has run, a pair's value is its place there.
  std::vector<Running> pairs;
  std::array batches = {StepBatch(reducer), StepBatch(reducer)};
  for (uint32_t set = 1; set < running_.size(); ++set) {
    std::vector<Running>& results = running_[set];
    if (std::has_single_bit(set)) {
      for (Bits term : members[std::countr_zero(set)]) {
        reducer.start(bytes_of(term), bytes_of(term), 1);
        results.push_back({term});
      }
      continue;
    }
    pairs.clear();
    for (uint32_t own_set = (set - 1) & set; own_set != 0; own_set = (own_set - 1) & set) {
      const bool untouched = std::has_single_bit(own_set);
      const std::vector<Running>& received = running_[set ^ own_set];
      for (uint32_t i = 0; i < running_[own_set].size(); ++i) {
        const Bits own =
            untouched ? members[std::countr_zero(own_set)][i] : running_[own_set][i].value;
        for (uint32_t j = 0; j < received.size(); ++j) {
          pairs.push_back({batches[untouched].add(own, received[j].value), own_set, i, j});
        }
      }
    }
    batches[0].run(&Reducer::merge);
    batches[1].run(&Reducer::absorb);
    for (Running pair : pairs) {
      pair.value = batches[std::has_single_bit(pair.own_set)].result(pair.value);
      const auto place =
          std::partition_point(results.begin(), results.end(),
                               [&](const Running& known) { return known.value < pair.value; });
      if (place == results.end() || place->value != pair.value) results.insert(place, pair);
    }
  }
  for (Running result : running_.back()) {
    reducer.finish(bytes_of(result.value), 1);
    values_.push_back(result.value);
  }
}

ReductionTree TreeResults::tree(size_t index) const {
  ReductionTree tree;
  append_merges(running_.size() - 1, index, tree);
  return tree;
}

/// Returns the member that holds the result.
int TreeResults::append_merges(uint32_t set, size_t index, ReductionTree& tree) const {
  if (std::has_single_bit(set)) return std::countr_zero(set);
  const Running& result = running_[set][index];
  const int from = append_merges(set ^ result.own_set, result.received_index, tree);
  const int into = append_merges(result.own_set, result.own_index, tree);
  tree.push_back({into, from});
  return into;
}

}  // namespace rankcheck
