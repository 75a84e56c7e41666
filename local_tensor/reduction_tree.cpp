#include "local_tensor/reduction_tree.h"

#include <fmt/format.h>

namespace rankcheck {

ReductionTree chain(std::span<const int> members) {
  ReductionTree tree;
  for (size_t i = 1; i < members.size(); ++i) tree.push_back({members[i], members[i - 1]});
  return tree;
}

ReductionTree ring_chain(int size, int first, int step) {
  ReductionTree tree(size - 1);
  int member = (first % size + size) % size;
  for (Merge& merge : tree) {
    merge.from = member;
    member += step;
    if (member == size) member = 0;
    if (member < 0) member = size - 1;
    merge.into = member;
  }
  return tree;
}

ReductionTree relabel(ReductionTree tree, std::span<const int> members) {
  for (Merge& merge : tree) merge = {members[merge.into], members[merge.from]};
  return tree;
}

ReductionTree balanced_tree(int size) {
  ReductionTree tree;
  for (int gap = 1; gap < size; gap *= 2) {
    for (int from = 0; from + gap < size; from += 2 * gap) tree.push_back({from, from + gap});
  }
  return tree;
}

std::string to_string(const ReductionTree& tree, ReduceOp op) {
  constexpr size_t kept_each_end = 80;
  std::vector<std::string> held(tree.size() + 1);
  for (size_t member = 0; member < held.size(); ++member) held[member] = fmt::format("r{}", member);
  for (const Merge& merge : tree) {
    std::string& text = held[merge.into];
    text = selects(op) ? fmt::format("{}({}, {})", name(op), held[merge.from], text)
                       : fmt::format("({} {} {})", held[merge.from],
                                     op == ReduceOp::prod ? '*' : '+', text);
    if (text.size() > 3 * kept_each_end) {
      text.replace(kept_each_end, text.size() - 2 * kept_each_end, " ... ");
    }
  }
  return held[tree.empty() ? 0 : tree.back().into];
}

}  // namespace rankcheck
