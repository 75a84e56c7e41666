#include "reports/tree_json.h"

namespace rankcheck {

ReductionTree read_tree(const Field& field) {
  const auto member = [&](const Field& number) {
    if (number.unsigned_integer() > field.size()) {
      number.fail("is not one of the {} members that this tree joins", field.size() + 1);
    }
    return static_cast<int>(number.integer());
  };
  return field.items<ReductionTree>([&](const Field& merge) {
    if (merge.size() != 2) merge.fail("must be [into, from]");
    return Merge{member(merge.at(0)), member(merge.at(1))};
  });
}

Json tree_json(const ReductionTree& tree) {
  Json merges = Json::array();
  for (const auto [into, from] : tree) merges.push_back({into, from});
  return merges;
}

}  // namespace rankcheck
