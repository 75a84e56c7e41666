#include <rankcheck/gtest.h>

#include "tests/replay/support.h"

namespace rankcheck {
namespace {

TEST(GoogleTestGlue, AnAssertionThatFailsInASubjectFailsTheCheck) {
  Registry registry;
  Property& property = registry.property("collective");
  property.add_subject(
      {"asserts", "",
       [reference = property.subject("reference").run](Rank& rank, const Case& given, auto inputs) {
         EXPECT_LT(rank.index(), 2) << "no third rank";
         return reference(rank, given, inputs);
       }});
  const auto case_on = [](int ranks) {
    return fmt::format(R"({{"format": 1, "property": "collective", "subject": "asserts",
        "mesh": [{}], "inputs": [{{"dtype": "int32", "shape": [1], "seed": 1}}],
        "args": {{"collective": "all_reduce"}}}})",
                       ranks);
  };
  EXPECT_TRUE(passes(registry, case_on(2)));
  EXPECT_FALSE(passes(registry, case_on(3)));
  const testing::AssertionResult searched =
      holds(registry, "collective", "asserts", {.runs = 20, .draw = {.max_world = 5}});
  EXPECT_FALSE(searched);
  EXPECT_THAT(searched.message(), AllOf(HasSubstr("collective/asserts/crash/subject/assertion"),
                                        HasSubstr("no third rank"), HasSubstr(R"("mesh":[3])")));
}

}  // namespace
}  // namespace rankcheck
