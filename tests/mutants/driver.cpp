// Runs the cases of the default `fuzz`, then further ones, under each mutant in turn.
//
//     mutant_driver SEED FURTHER_CASES MUTANT...
//
// Prints a line of JSON for each. A case that never reaches a mutant cannot show it, and is
// skipped.

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <deque>

#include "harness/fuzz.h"
#include "local_tensor/cast.h"
#include "tests/mutants/hooks.h"

namespace rankcheck {
namespace {

std::deque<Tensor> narrowed_tensors;

struct Observation {
  std::optional<Kind> finding;
  /// Of every rank's output, bit for bit, and of whether the case was skipped.
  size_t digest = 0;
};

Observation observe(const Property& property, const Case& given) {
  const Inputs inputs = prepare_inputs(property, given);
  const Execution execution = simulate_case(property, given, inputs);
  const Verdict verdict = judge_execution(property, given, inputs, execution);
  narrowed_tensors.clear();
  if (verdict.finding) return {verdict.finding->kind};
  if (verdict.skipped()) return {};
  size_t digest = 1;
  for (const Output& output : execution.outputs) {
    for (const auto& [tensor, placements] : output) {
      const std::string_view bytes(reinterpret_cast<const char*>(tensor.data()),
                                   tensor.size_bytes());
      digest = digest * 31 + std::hash<std::string_view>()(bytes);
    }
  }
  return {std::nullopt, digest};
}

std::string outline(const Case& given) {
  const Input& input = given.inputs[0];
  const auto* to = given.args.find<Placements>("to");
  return fmt::format("{} of {}{} on {} under {}{}", given.property, name(input.dtype),
                     to_string(input.shape), to_string(given.mesh.sizes()),
                     to_string(input.placements), to != nullptr ? " to " + to_string(*to) : "");
}

/// What a mutant's process has seen, in memory that outlives it. Cases count from 0.
struct Progress {
  int64_t running = -1;
  int64_t compared = 0;
  int64_t caught_at = -1;
  Kind kind = Kind::crash;
  /// The first case that passed with other outputs than the unmutated code gives.
  int64_t differs_at = -1;
};

class Trial {
 public:
  Trial(uint64_t seed, int64_t further)
      : targets_(select_targets(registry_, {}, {})),
        draw_(case_drawer(targets_, seed, {})),
        default_count_(default_runs_per_subject * std::ssize(targets_)),
        digests_(default_count_ + further) {}

  void run_unmutated(const std::vector<int>& mutants) {
    reached_.resize(mutants.size());
    for (int64_t number = 0; number < std::ssize(digests_); ++number) {
      const Case given = draw_(number);
      mutants::reached = {};
      const Observation seen = observe(registry_.property(given.property), given);
      invariant(!seen.finding, "the unmutated code passes");
      digests_[number] = seen.digest;
      for (size_t i = 0; i < mutants.size(); ++i)
        reached_[i].push_back(mutants::reached[mutants[i]]);
    }
  }

  void run(size_t position, int mutant, Progress& progress) const {
    // Ends an endless loop. The slowest case takes a few milliseconds.
    constexpr itimerval case_time{{}, {0, 300'000}};
    // After an exception, this many more cases may show the fault in another way.
    int64_t patience = 100;
    for (int64_t number = 0; number < std::ssize(digests_) && patience > 0; ++number) {
      if (!reached_[position][number]) continue;
      progress.running = number;
      mutants::active = -1;
      const Case given = draw_(number);
      mutants::active = mutant;
      setitimer(ITIMER_PROF, &case_time, nullptr);
      const Observation seen = observe(registry_.property(given.property), given);
      ++progress.compared;
      if (seen.finding && progress.caught_at < 0) progress.caught_at = number;
      if (progress.caught_at >= 0) --patience;
      progress.kind = seen.finding.value_or(Kind::crash);
      if (progress.kind != Kind::crash) return;
      if (!seen.finding && seen.digest != digests_[number] && progress.differs_at < 0)
        progress.differs_at = number;
    }
  }

  void print(int mutant, const Progress& progress) const {
    const int64_t shown = progress.caught_at < 0 ? progress.differs_at : progress.caught_at;
    fmt::print(R"({{"mutant": {}, "compared": {}, "kind": "{}", "cases": {}, "by_default": {}, )"
               R"("case": "{}"}})"
               "\n",
               mutant, progress.compared, progress.caught_at < 0 ? "" : name(progress.kind),
               shown + 1, shown < default_count_, shown < 0 ? "" : outline(draw_(shown)));
    std::fflush(stdout);
  }

 private:
  Registry registry_;
  std::vector<Target> targets_;
  std::function<Case(int64_t)> draw_;
  int64_t default_count_;
  std::vector<size_t> digests_;
  /// By mutant, then by case.
  std::vector<std::vector<bool>> reached_;
};

void run_mutants(uint64_t seed, int64_t further, const std::vector<int>& mutants) {
  constexpr rlim_t most_bytes = 1 << 30;
  Trial trial(seed, further);
  trial.run_unmutated(mutants);
  void* shared =
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  invariant(shared != MAP_FAILED, "a page can be mapped");
  for (size_t i = 0; i < mutants.size(); ++i) {
    Progress& progress = *new (shared) Progress;
    const pid_t child = fork();
    invariant(child >= 0, "a process can be started");
    if (child == 0) {
      const rlimit memory{most_bytes, most_bytes};
      const rlimit no_core{0, 0};
      setrlimit(RLIMIT_AS, &memory);
      setrlimit(RLIMIT_CORE, &no_core);
      close(STDERR_FILENO);
      trial.run(i, mutants[i], progress);
      _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    if (status != 0 && progress.caught_at < 0) progress.caught_at = progress.running;
    trial.print(mutants[i], progress);
  }
}

}  // namespace
}  // namespace rankcheck

const rankcheck::Tensor& mutants::narrowed(const rankcheck::Tensor& tensor) {
  using rankcheck::DType;
  const DType dtype = tensor.dtype();
  DType narrower = is_floating(dtype) ? DType::float8_e5m2 : DType::int8;
  if (dtype == DType::float64) narrower = DType::float32;
  if (dtype == DType::float32) narrower = DType::bfloat16;
  if (dtype == DType::int64) narrower = DType::int32;
  return rankcheck::narrowed_tensors.emplace_back(cast(cast(tensor, narrower), dtype));
}

// NOLINTNEXTLINE(bugprone-exception-escape): that is how a mutant's process ends, as `fuzz` would.
int main(int argc, char** argv) {
  std::vector<int> mutants;
  for (int i = 3; i < argc; ++i) mutants.push_back(std::stoi(argv[i]));
  rankcheck::run_mutants(std::stoull(argv[1]), std::stoll(argv[2]), mutants);
}
