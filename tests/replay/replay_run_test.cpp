#include "harness/replay_run.h"

#include <csignal>

#include "harness/builtin_corpus.h"
#include "harness/fuzz.h"
#include "reports/terminal.h"
#include "tests/replay/mock/mock.h"
#include "tests/replay/support.h"

namespace rankcheck {
namespace {

TEST(ReplayRun, AWorkerThatDiesLeavesAReportOfWhatFinished) {
  if (!has_gloo_backend()) GTEST_SKIP() << "not in this build";
  Registry registry;
  registry.property("collective")
      .add_subject({"fatal", "",
                    [coordinator = getpid()](Rank& rank, const Case&, auto inputs) {
                      if (getpid() != coordinator && rank.index() == 2) raise(SIGKILL);
                      return Output{rank.world().all_reduce(inputs[0])};
                    },
                    // A user's subject would be simulated in a child process too.
                    Subject::Role::faulty});
  CaseLoader loader(registry);
  for (const int size : {2, 2, 3, 2}) {
    loader.add_text("case.json", fmt::format(R"({{"format": 1, "property": "collective",
        "subject": "fatal", "mesh": [{}], "args": {{"collective": "all_reduce"}},
        "inputs": [{{"dtype": "int32", "shape": [8], "seed": 1}}]}})",
                                             size));
  }
  const Report report =
      run_replay(registry, {loader.cases()}, {},
                 {Profile::Base::gloo, open_gloo_backend, {}, {.profile = Profile::gloo()}, 8});
  EXPECT_EQ(report.exit_status(), ExitStatus::cannot_run);
  EXPECT_THAT(report.stop_reason, HasSubstr("rank 2 was ended by signal 9"));
  EXPECT_EQ(report.summary.passed, 2);
  EXPECT_EQ(report.replays.at(0)["cases_compared"], 2);
}

TEST(ReplayRun, EveryPropertyRunsOnTheNcclTransportAndItsReportCountsGpus) {
  const ScratchFolder folder;
  const auto open = mock_nccl_opener(folder.path(), {"rewired", /*gpus=*/2});
  if (!open) GTEST_SKIP() << "not in this build";
  const Registry registry;
  const auto draw = case_drawer(select_targets(registry, {}, {}), 1, {1, 5, Profile::nccl()});
  const Report report =
      run_replay(registry, {{}, 180, draw}, {}, {Profile::Base::nccl, open, {}, {}, 8});
  EXPECT_EQ(report.exit_status(), ExitStatus::passed) << terminal_text(report, {});
  const Json& replay = report.replays.at(0);
  EXPECT_EQ(replay["cases_compared"], report.summary.passed);
  EXPECT_GT(report.summary.passed, 150);
  EXPECT_GT(replay["kernel_launches"], 0);
  EXPECT_EQ(replay["physical_gpus"], 2);
  EXPECT_TRUE(replay["profile"].contains("groups"));
  EXPECT_THAT(terminal_text(report, {}),
              AllOf(HasSubstr("5 workers on 2 physical GPUs"), HasSubstr("shared a GPU"),
                    HasSubstr("not on several GPUs")));
}

TEST(Recordings, TheSimulatorGivesTheBitsOfEveryOne) {
  const Registry registry;
  CaseLoader loader(registry);
  for (const auto& [path, text] : builtin_corpus()) {
    if (path.starts_with("corpus/recordings/")) loader.add_text(std::string(path), text);
  }
  std::vector<LoadedCase> cases = loader.cases();
  const Report report = run_campaign(registry, {cases}, {.jobs = 0});
  EXPECT_EQ(report.summary.passed, std::ssize(cases)) << terminal_text(report, {});

  // They would be no check if any order gave them.
  std::map<Profile::Base, int> told_apart;
  for (auto& [given, origin] : cases) {
    EXPECT_FALSE(given.outputs.empty()) << origin.place();
    const Profile::Base backend = std::exchange(given.profile, Profile::ideal()).base;
    const Verdict verdict = evaluate(registry.property(given.property), given);
    told_apart[backend] += verdict.has(Kind::backend_mismatch) ? 1 : 0;
  }
  EXPECT_GT(told_apart[Profile::Base::gloo], 100);
  EXPECT_GT(told_apart[Profile::Base::nccl], 200);
}

}  // namespace
}  // namespace rankcheck
