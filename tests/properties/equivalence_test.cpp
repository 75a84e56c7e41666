#include "properties/equivalence.h"

#include "tests/properties/support.h"

namespace rankcheck {
namespace {

TEST(Equivalence, TheNanOfAPendingSumEqualsAnyOther) {
  const auto total = [](const Tensor& tensor) {
    double sum = 0;
    for (const double value : tensor.values()) sum += value;
    return Tensor::from_values(DType::float64, {}, {sum});
  };
  Registry registry;
  Property& claim = registry.add(make_equivalence({.name = "total", .unsharded = total}));
  claim.add_subject({"pending", "", [&](Rank&, const Case&, auto shards) -> Output {
                       return {{total(shards[0]), {Placement::partial(ReduceOp::sum)}}};
                     }});
  const Case given = case_of(R"j("property": "total", "subject": "pending", "mesh": [2],
      "inputs": [{"dtype": "float32", "shape": [2], "placements": ["Shard(0)"],
                  "values": ["inf", "-inf"]}])j",
                             registry);
  EXPECT_EQ(outcome_of(evaluate(claim, given)), "pass");
}

}  // namespace
}  // namespace rankcheck
