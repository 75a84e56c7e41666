#include "reports/profile_json.h"

#include "tests/replay/support.h"

namespace rankcheck {
namespace {

Profile profile_from(std::string_view text) { return read_profile(Field(parse_json(text))); }

TEST(ProfileJson, EveryKeyIsWrittenAsItWasRead) {
  const Json written = parse_json(R"({
    "base": "nccl", "algorithm": "tree", "protocol": "ll128", "channels": 2,
    "buffer_bytes": 65536, "channel_bytes": 0, "version": "2.30.7", "ranks_per_node": 4,
    "groups": [{"ranks": [4, 0, 2], "rings": [[0, 2, 1]], "trees": [[[1, 2], [0, 1]]]}],
    "learned": [{"collective": "reduce", "ranks": [0, 1], "root": 1, "count": 5,
                 "element_bytes": 2, "premultiplied": true,
                 "trees": [[[0, 1]], [[1, 0]]], "stretches": [[2, 1], [3, 0]]}]})");
  const Profile profile = read_profile(Field(written));
  EXPECT_EQ(profile_json(profile), written);
  EXPECT_EQ(profile.tuning().nccl.version, 23007);
  EXPECT_EQ(profile.tuning().wiring(Group::of({4, 0, 2})).ring(1, 3), (std::vector{0, 2, 1}));
}

TEST(ProfileJson, AnObjectOfDefaultsIsTheNamedProfile) {
  EXPECT_EQ(profile_json(profile_from(R"({"algorithm": "Ring", "protocol": "Simple"})")), "nccl");
  EXPECT_EQ(profile_from(R"({"base": "gloo"})"), Profile::gloo());
  EXPECT_NE(profile_from(R"({"learned": []})"), Profile::nccl());
}

TEST(ProfileJson, AComplaintNamesItsCause) {
  const auto learned = [](std::string_view rest) {
    return fmt::format(R"({{"learned": [{{"ranks": [0, 1], "count": 4, "element_bytes": 4,
                           "trees": [[[0, 1]]], {}}}]}})",
                       rest);
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"chanels": 2})", "channels"},
      {R"({"channels": 65})", "from 1 to 64"},
      {R"({"algorithm": "nvls"})", "ring, tree"},
      {R"({"version": "2.28"})", "2.28.9"},
      {R"({"buffer_bytes": 1})", "buffer_bytes"},
      {R"({"groups": [{"ranks": [0, 0]}]})", "groups[0].ranks"},
      {R"({"groups": [{"ranks": [0]}, {"ranks": [0]}]})", "repeats"},
      {R"({"groups": [{"ranks": [0, 1], "trees": [[[0]]]}]})", "[into, from]"},
      {R"({"base": "ideal", "groups": [{"ranks": [0, 1], "rings": [[1, 0]]}]})", "no rings"},
      {learned(R"("collective": "all_reduce", "stretches": [[3, 0]])"), "cover 3 elements"},
      {learned(R"("collective": "all_reduce", "stretches": [[4, 1]])"), "tree of a stretch"},
      {learned(R"("collective": "gather", "stretches": [[4, 0]])"), "reduces nothing"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { profile_from(bad.first); }, ThrowsMessage<BadInput>(HasSubstr(bad.second)));
  }
}

}  // namespace
}  // namespace rankcheck
