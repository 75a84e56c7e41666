#include <rankcheck/gtest.h>
#include <rankcheck/rapidcheck.h>

#include "checks.h"

TEST(Mean, GatheringFirstIsRight) {
  EXPECT_TRUE(rankcheck::holds(checks(), "mean", "gather-first"));
}

TEST(Mean, AMeanOfMeansIsNot) { EXPECT_FALSE(rankcheck::holds(checks(), "mean", "mean-of-means")); }

TEST(Mean, OneCase) {
  EXPECT_TRUE(rankcheck::passes(checks(), R"json({
    "format": 1, "property": "mean", "subject": "mean-of-means", "mesh": [2], "expect": "wrong-value",
    "inputs": [{"dtype": "float32", "shape": [3], "placements": ["Shard(0)"], "values": [0, 0, 3]}]
  })json"));
}

TEST(Mean, InARapidCheckProperty) {
  const rankcheck::Registry registry = checks();
  const rankcheck::Property& claim = registry.property("mean");
  EXPECT_TRUE(rc::check([&] {
    const rankcheck::Case given = *rankcheck::case_generator(claim, "gather-first");
    RC_ASSERT(!rankcheck::evaluate(claim, given).finding);
  }));
}
