// The real program, with real Gloo and a real mpirun.

#include <sys/wait.h>

#include "cuda_backend/nccl_backend.h"
#include "reports/files.h"
#include "reports/json.h"
#include "reports/text.h"
#include "tests/replay/support.h"

namespace rankcheck {
namespace {

std::string sum_case(int size, std::string_view more = "") {
  return fmt::format(R"({{"format": 1, "property": "collective", "mesh": [{}], {}
      "inputs": [{{"dtype": "float32", "shape": [3], "ranks": [{}]}}],
      "args": {{"collective": "all_reduce"}}}})",
                     size, more,
                     fmt::format("[16777216, 16777216, 16777216], {}",
                                 fmt::join(std::vector<std::string>(size - 1, "[1, 1, 1]"), ",")));
}

class ReplayCommand : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_gloo_backend()) GTEST_SKIP() << "not in this build";
    write_file(folder_.path() / "sum.json", sum_case(3));
  }

  /// Runs a script in the scratch folder, with the program as `$R`, and returns its exit status.
  int shell(const std::string& script) {
    const std::string command =
        fmt::format("cd {} && R={} && {{ {}\n}} >output 2>&1", shell_word(folder_.path().string()),
                    shell_word(RANKCHECK_PROGRAM), script);
    return WEXITSTATUS(std::system(command.c_str()));
  }

  std::string text(const std::string& file = "output") const {
    return read_file(folder_.path() / file);
  }
  Json report() const { return parse_json(text("report.json")); }

  /// Starts an endless search as `$run`, and waits until `$workers` lists its three workers.
  static std::string start_search(std::string_view options) {
    return fmt::format(R"sh(
        $R fuzz collective --backend gloo --world 3 --time 5m --report report.json {} & run=$!
        until workers=$(cat /proc/$run/task/$run/children) && [ $(echo $workers | wc -w) = 3 ]
        do sleep 0.05; done
        set -- $workers; sleep 0.5
        )sh",
                       options);
  }

  static constexpr auto wait_and_look_for_workers = R"sh(
      wait $run; status=$?
      for worker in $workers; do [ ! -e /proc/$worker ] || exit 99; done
      exit $status)sh";

  ScratchFolder folder_;
};

TEST_F(ReplayCommand, DrawnCasesOfEveryPropertyMatchAndTheirRecordingsPassCheck) {
  ASSERT_EQ(
      shell("$R fuzz --backend gloo --runs 240 --elements 300 --record saved --report report.json"),
      0)
      << text();
  const Json replay = report()["replays"][0];
  EXPECT_EQ(report()["backend"], "gloo");
  EXPECT_EQ(replay["cases_compared"], report()["summary"]["passed"]);
  EXPECT_GT(replay["reduced_elements"], 1000);
  EXPECT_EQ(replay["physical_gpus"], 0);
  EXPECT_THAT(text(), HasSubstr("order confirmed only"));
  ASSERT_EQ(shell("$R check saved/gloo-*.jsonl --report report.json"), 0) << text();
  EXPECT_EQ(report()["summary"]["passed"], replay["recordings"]);
  EXPECT_GT(replay["recordings"], 230);
}

TEST_F(ReplayCommand, TheRegressionsPassWhateverProfileTheyName) {
  const std::string regressions = shell_word(RANKCHECK_SOURCE_DIR "/corpus/regressions");
  EXPECT_EQ(shell("$R replay --backend gloo " + regressions + "/f3-*"), 0) << text();
  EXPECT_THAT(text(), HasSubstr("0 failed, 0 skipped"));
}

TEST_F(ReplayCommand, ACaseThatOnlyItsOwnProfileRefusesIsReplayed) {
  const std::string fnuz = shell_word(R"({"format": 1, "property": "collective", "mesh": [2],
      "inputs": [{"dtype": "float8_e5m2fnuz", "shape": [3], "seed": 1}],
      "args": {"collective": "all_reduce"}})");
  EXPECT_EQ(shell("$R check --case " + fnuz), 3);
  EXPECT_EQ(shell("$R replay --backend gloo --case " + fnuz), 0) << text();
}

TEST_F(ReplayCommand, AWrongProfileIsAMismatchThatItsCommandReproduces) {
  ASSERT_EQ(shell("$R replay --backend gloo sum.json"), 0) << text();
  ASSERT_EQ(shell("$R replay --backend gloo sum.json --profile ideal --report report.json"), 1);
  const Json finding = report()["findings"][0];
  EXPECT_EQ(finding["id"], "collective/reference/backend-mismatch/backend/all_reduce");
  EXPECT_THAT(finding["message"].get<std::string>(),
              AllOf(HasSubstr("0x4b800001"), HasSubstr("0x4b800000"),
                    HasSubstr("Another reduction order")));
  EXPECT_EQ(finding["case"]["inputs"][0]["shape"], Json::array({1}));
  EXPECT_EQ(shell(finding["reproduce"]), 1);
}

TEST_F(ReplayCommand, ARecordingHoldsTheBackendsBitsEvenWhereTheProfileIsWrong) {
  ASSERT_EQ(shell("$R replay --backend gloo sum.json --profile ideal --record saved"), 1);
  EXPECT_EQ(shell("$R check saved"), 1);
  EXPECT_EQ(shell("$R check saved --profile gloo"), 0) << text();
}

TEST_F(ReplayCommand, ALearnedProfileIsSavedAndThenPredictsWithoutProbes) {
  ASSERT_EQ(shell("$R replay --backend gloo sum.json --learn --save-profile learned.json"), 0);
  EXPECT_EQ(parse_json(text("learned.json"))["learned"].size(), 1);
  ASSERT_EQ(shell("$R replay --backend gloo sum.json --profile learned.json --report report.json"),
            0);
  EXPECT_EQ(report()["replays"][0]["probes"], 0);
  EXPECT_EQ(shell("$R check --profile learned.json --case " + shell_word(sum_case(4))), 3);
  EXPECT_THAT(text(), HasSubstr("does not cover"));
}

TEST_F(ReplayCommand, ACaseThatMismatchesIsReportedAndItsTwinIsSent) {
  ASSERT_EQ(shell("$R fuzz float8-gather --subject unpadded --backend gloo --world 3 --runs 20 "
                  "--report report.json"),
            1);
  EXPECT_EQ(report()["findings"][0]["kind"], "collective-mismatch");
  EXPECT_GT(report()["replays"][0]["reference_twins"], 0);
  EXPECT_EQ(report()["replays"][0]["cases_compared"], 20);
}

TEST_F(ReplayCommand, ACaseThatIsNotSentIsSkippedEvenIfItMeetsItsExpect) {
  const std::string expecting = shell_word(sum_case(3, R"("expect": "order-dependent",)"));
  ASSERT_EQ(shell("$R replay --backend gloo --case " + expecting), 0) << text();
  EXPECT_EQ(shell("$R replay --backend gloo --max-ranks 2 --case " + expecting), 3);
  EXPECT_THAT(text(),
              AllOf(HasSubstr("needs 3 ranks"), HasSubstr("0 passed, 0 failed, 1 skipped")));
}

TEST_F(ReplayCommand, AMismatchAndTheCasesOwnFindingDoNotHideEachOther) {
  write_file(folder_.path() / "nan.json", R"j({"format": 1, "property": "op-order",
      "subject": "reduce-first", "mesh": [2], "args": {"op": "relu"}, "inputs": [{"shape": [1],
      "dtype": "float32", "placements": ["Partial(max)"], "ranks": [["nan"], [5]]}]})j");
  EXPECT_EQ(shell("$R replay --backend gloo nan.json --profile nccl --report report.json"), 1);
  const Json findings = report()["findings"];
  ASSERT_EQ(findings.size(), 2);
  EXPECT_EQ(findings[0]["kind"], "backend-mismatch");
  EXPECT_EQ(findings[1]["kind"], "nonfinite");
}

TEST_F(ReplayCommand, ABaselinesEntryThatCannotBeReplayedIsNotStale) {
  const std::string gate = "$R replay --backend gloo --baseline known.json ";
  ASSERT_EQ(shell(gate + "sum.json --profile ideal --update-baseline"), 0) << text();
  const std::string on_two = "--case " + shell_word(sum_case(2));
  EXPECT_EQ(shell(gate + on_two + " --max-ranks 2"), 0) << text();
  EXPECT_EQ(shell(gate + on_two), 1);
  EXPECT_THAT(text(), HasSubstr("stale"));
}

TEST_F(ReplayCommand, ARunThatFailsLeavesTheSavedProfileAlone) {
  write_file(folder_.path() / "learned.json", "earlier");
  EXPECT_EQ(
      shell("$R replay --backend gloo sum.json --max-ranks 2 --learn --save-profile learned.json"),
      3);
  EXPECT_EQ(text("learned.json"), "earlier");
}

TEST_F(ReplayCommand, AKilledWorkerGivesStatus3AndLeavesNoProcess) {
  EXPECT_EQ(shell(start_search("") + "kill -KILL $2" + wait_and_look_for_workers), 3);
  EXPECT_THAT(report()["stopped"].get<std::string>(), HasSubstr("rank 1 was ended by signal 9"));
}

TEST_F(ReplayCommand, AStoppedWorkerGivesStatus3AndLeavesNoProcess) {
  EXPECT_EQ(shell(start_search("--timeout 2s") + "kill -STOP $3" + wait_and_look_for_workers), 3);
  EXPECT_THAT(text(), HasSubstr("rank 2 stopped answering"));
}

TEST_F(ReplayCommand, AnInterruptEndsAWaitForAStoppedWorker) {
  EXPECT_EQ(shell(start_search("") + "kill -STOP $1; sleep 0.2; kill -TERM $run" +
                  wait_and_look_for_workers),
            130);
  EXPECT_EQ(report()["exit_status"], 130);
}

TEST_F(ReplayCommand, WorkersEndWithACoordinatorThatIsKilled) {
  EXPECT_EQ(shell(start_search("") + R"sh(
      kill -STOP $1; kill -KILL $run
      for attempt in $(seq 100); do
        grep -qs '^State:.[^Z]' /proc/$1/status /proc/$2/status /proc/$3/status || exit 0
        sleep 0.05
      done
      exit 1)sh"),
            0);
}

TEST_F(ReplayCommand, NoGpuGivesStatus3AndSaysSo) {
  EXPECT_EQ(shell("CUDA_VISIBLE_DEVICES= $R replay --backend nccl --report report.json"), 3);
  EXPECT_THAT(text(), HasSubstr(has_nccl_backend() ? "no GPU is available" : "cannot use a GPU"));
  EXPECT_EQ(report()["summary"]["passed"], 0);
}

TEST_F(ReplayCommand, OptionsThatCannotWorkAreRefused) {
  for (const auto& [command, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"$R replay", "--backend"},
           {"$R replay --backend ideal", "nccl, gloo"},
           {"$R fuzz --record saved", "--backend"},
           {"$R replay --backend gloo --channels 2", "need --backend nccl"},
           {"$R replay --backend nccl --learn --algorithm tree", "only one of"},
           {"$R replay --backend gloo --profile missing.json", "missing.json"},
           {"$R replay --backend gloo --record sum.json", "cannot be written"},
           {"$R replay --backend gloo sum.json --save-profile sum.json", "is an input"},
           {"$R replay --backend gloo --rendezvous meet", "neither torchrun"},
           {"RANK=0 LOCAL_RANK=0 WORLD_SIZE=2 $R replay --backend gloo", "--rendezvous"},
           {"RANK=2 WORLD_SIZE=2 $R replay --backend gloo --rendezvous meet", "WORLD_SIZE is 2"}}) {
    EXPECT_EQ(shell(command), 2) << command;
    EXPECT_THAT(text(), HasSubstr(complaint)) << command;
  }
}

TEST_F(ReplayCommand, RanksOfMpirunMeetAndRank0GivesTheVerdict) {
  if (shell("mpirun --version | grep -q 'Open MPI'") != 0) GTEST_SKIP() << "no Open MPI";
  const std::string mpirun =
      "mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -n 4 "
      "$R replay --backend gloo --rendezvous meet --report report.json sum.json ";
  ASSERT_EQ(
      shell(mpirun + "--case " + shell_word(sum_case(4)) + " --case " + shell_word(sum_case(5))), 0)
      << text();
  EXPECT_EQ(report()["summary"],
            parse_json(R"({"cases": 3, "passed": 2, "failed": 0, "skipped": 1})"));
  EXPECT_EQ(report()["replays"][0]["launcher"], "mpirun");
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path() / "meet"));
  EXPECT_EQ(shell(mpirun + "--profile ideal"), 1);
  EXPECT_EQ(report()["findings"].size(), 1);
}

TEST_F(ReplayCommand, TheVariablesOfTorchrunAndSrunWorkDespiteFilesOfAnEarlierRun) {
  for (const char* variables :
       {"RANK=$rank LOCAL_RANK=$rank WORLD_SIZE=3", "SLURM_PROCID=$rank SLURM_STEP_NUM_TASKS=3"}) {
    write_file(folder_.path() / "meet/rankcheck-rank-1", "0123abcd\n");
    EXPECT_EQ(shell(fmt::format(R"sh(
        run() {{ rank=$1; env {} $R replay --backend gloo --rendezvous meet sum.json; }}
        (sleep 0.2; run 1) & run 2 & run 0 && wait)sh",
                                variables)),
              0)
        << text();
    EXPECT_THAT(text(), HasSubstr("1 passed"));
  }
}

TEST_F(ReplayCommand, ARankThatNeverComesIsNamed) {
  const std::string replay =
      " WORLD_SIZE=2 $R replay --backend gloo --rendezvous meet --timeout 200ms";
  EXPECT_EQ(shell("RANK=0" + replay), 3);
  EXPECT_THAT(text(), HasSubstr("rank 1 did not come"));
  EXPECT_EQ(shell("RANK=1" + replay), 3);
  EXPECT_THAT(text(), HasSubstr("rank 0 did not answer"));
}

}  // namespace
}  // namespace rankcheck
