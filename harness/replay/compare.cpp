#include "harness/replay/compare.h"

#include <fmt/format.h>

#include "harness/replay/explain.h"
#include "local_tensor/scalar.h"
#include "properties/judge/compare.h"

namespace rankcheck {
namespace {

bool is_unwritten(const Tensor& tensor, int64_t index) {
  return std::all_of(tensor.data(index), tensor.data(index + 1),
                     [](std::byte byte) { return byte == poison_byte; });
}

class LogComparer {
 public:
  LogComparer(const Profile& profile, const std::vector<RankLog>& simulated,
              const std::vector<RankLog>& real)
      : profile_(profile), simulated_(simulated), real_(real) {}

  Comparison compare() && {
    std::vector<std::tuple<int64_t, int, size_t>> steps;
    for (int rank = 0; rank < std::ssize(simulated_); ++rank) {
      for (size_t i = 0; i < simulated_[rank].steps.size(); ++i) {
        steps.emplace_back(simulated_[rank].steps[i].sequence, rank, i);
      }
    }
    std::sort(steps.begin(), steps.end());
    for (const auto& [sequence, rank, index] : steps) {
      if (!result_.difference) compare_step(rank, index);
    }
    for (int rank = 0; rank < std::ssize(simulated_); ++rank) {
      if (!result_.difference) compare_ending(rank);
    }
    return std::move(result_);
  }

 private:
  void compare_step(int rank, size_t index) {
    const LoggedStep& expected = simulated_[rank].steps[index];
    const std::vector<LoggedStep>& steps = real_[rank].steps;
    if (index >= steps.size() || steps[index].name != expected.name) {
      return report(
          expected.name, rank,
          fmt::format("step {} of rank {} is {} in the simulator, but {} on the backend", index + 1,
                      rank, expected.name, index < steps.size() ? steps[index].name : "missing"));
    }
    const LoggedStep& actual = steps[index];
    const bool reduced = expected.call && reduces(expected.call->collective);
    if (compare_tensors(expected.name, rank, {expected.results.data(), expected.results.size()},
                        {actual.results.data(), actual.results.size()}, reduced)) {
      return;
    }
    BackendDifference& difference = *result_.difference;
    const std::string what = expected.call ? fmt::format("{}, among {}", to_string(*expected.call),
                                                         ranks_text(expected.group.ranks()))
                                           : "the kernel " + expected.name;
    difference.message =
        fmt::format("step {} of rank {} ({}): {}", index + 1, rank, what, difference.message);
    if (actual.input_hash != expected.input_hash && result_.other_nans == 0) {
      difference.message += ". Its input differed already: the subject is not deterministic";
    } else if (difference.element && scales_on_one_nccl_rank(expected) &&
               is_unwritten(actual.results[0], difference.element->index)) {
      difference.site = "unwritten-on-one-rank";
      difference.message +=
          ". NCCL before 2.29.7 has this fault in an average or a premultiplied sum over one rank";
    } else if (reduced && difference.element) {
      difference.message +=
          ". " + explain_reduced_element(profile_, simulated_, rank, index,
                                         difference.element->index, difference.element->real);
    }
  }

  bool scales_on_one_nccl_rank(const LoggedStep& step) const {
    return profile_.base == Profile::Base::nccl && step.call && reduces(step.call->collective) &&
           step.group.size() == 1 &&
           profile_.arithmetic().premultiplies(step.call->reduction.op, step.call->input.dtype());
  }

  void compare_ending(int rank) {
    const RankLog& expected = simulated_[rank];
    const RankLog& actual = real_[rank];
    const auto ending = [](const RankLog& log) {
      return fmt::format("{} after {} steps", log.thrown ? "throws \"" + *log.thrown + '"' : "ends",
                         log.steps.size());
    };
    if (expected.thrown.has_value() != actual.thrown.has_value() ||
        expected.steps.size() != actual.steps.size()) {
      return report("output", rank,
                    fmt::format("rank {} {} in the simulator, but {} on the backend", rank,
                                ending(expected), ending(actual)));
    }
    if (!compare_tensors("output", rank, expected.outputs, actual.outputs, /*reduced=*/false)) {
      std::string& message = result_.difference->message;
      message = fmt::format("the output of rank {}: {}", rank, message);
    }
  }

  bool compare_tensors(const std::string& site, int rank, std::span<const Tensor> expected,
                       std::span<const Tensor> actual, bool reduced) {
    if (expected.size() != actual.size()) {
      report(site, rank,
             fmt::format("{} results are predicted, and the backend gives {}", expected.size(),
                         actual.size()));
    }
    for (size_t i = 0; i < expected.size() && !result_.difference; ++i) {
      if (expected[i] != actual[i]) compare_elements(site, rank, expected[i], actual[i], reduced);
    }
    return !result_.difference;
  }

  void compare_elements(const std::string& site, int rank, const Tensor& expected,
                        const Tensor& actual, bool reduced) {
    const DType dtype = expected.dtype();
    if (dtype != actual.dtype() || expected.shape() != actual.shape()) {
      return report(site, rank,
                    fmt::format("{} is predicted, and the backend gives {}", to_string(expected),
                                to_string(actual)));
    }
    // Once a reduction has given another NaN, whatever follows may carry it.
    const bool any_nan = reduced || result_.other_nans > 0;
    std::optional<int64_t> first;
    int64_t differing = 0;
    for (int64_t i = 0; i < expected.numel(); ++i) {
      if (expected.bits(i) == actual.bits(i)) continue;
      if (any_nan && same_value(dtype, expected.bits(i), actual.bits(i))) {
        result_.other_nans += reduced ? 1 : 0;
      } else if (differing++ == 0) {
        first = i;
      }
    }
    if (!first) return;
    report(
        site, rank,
        fmt::format("element {} is {}{} on the backend, but {} in the simulator; {} of {} differ",
                    *first, to_string(element_of(actual, *first)),
                    is_unwritten(actual, *first) ? ", the pattern of unwritten memory," : "",
                    to_string(element_of(expected, *first)), differing, expected.numel()));
    result_.difference->element = {*first, dtype, expected.bits(*first), actual.bits(*first)};
  }

  void report(const std::string& site, int rank, std::string message) {
    result_.difference = {site, std::move(message), rank};
  }

  const Profile& profile_;
  const std::vector<RankLog>& simulated_;
  const std::vector<RankLog>& real_;
  Comparison result_;
};

}  // namespace

Comparison compare_logs(const Profile& profile, const std::vector<RankLog>& simulated,
                        const std::vector<RankLog>& real) {
  return LogComparer(profile, simulated, real).compare();
}

}  // namespace rankcheck
