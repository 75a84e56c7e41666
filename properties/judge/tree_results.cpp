#include "properties/judge/tree_results.h"

#include <algorithm>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

std::byte* bytes_of(Bits& bits) { return reinterpret_cast<std::byte*>(&bits); }

}  // namespace

TreeResults::TreeResults(const Reducer& reducer, std::span<const std::vector<Bits>> members) {
  invariant(members.size() <= max_enumerated_terms, "only small groups are enumerated");
  running_.resize(size_t{1} << members.size());
  for (uint32_t set = 1; set < running_.size(); ++set) {
    std::vector<Running>& results = running_[set];
    if (std::has_single_bit(set)) {
      for (Bits term : members[std::countr_zero(set)]) {
        reducer.start(bytes_of(term), bytes_of(term), 1);
        results.push_back({term});
      }
      continue;
    }
    for (uint32_t own_set = (set - 1) & set; own_set != 0; own_set = (own_set - 1) & set) {
      const bool untouched = std::has_single_bit(own_set);
      const auto step = untouched ? &Reducer::absorb : &Reducer::merge;
      std::vector<Running>& received = running_[set ^ own_set];
      for (uint32_t i = 0; i < running_[own_set].size(); ++i) {
        Bits own = untouched ? members[std::countr_zero(own_set)][i] : running_[own_set][i].value;
        for (uint32_t j = 0; j < received.size(); ++j) {
          Bits value = 0;
          (reducer.*step)(bytes_of(own), bytes_of(received[j].value), bytes_of(value), 1);
          const auto place =
              std::partition_point(results.begin(), results.end(),
                                   [&](const Running& known) { return known.value < value; });
          if (place == results.end() || place->value != value)
            results.insert(place, {value, own_set, i, j});
        }
      }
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
