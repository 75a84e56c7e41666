#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "harness/replay/gloo_backend.h"
#include "harness/replay/replayer.h"
#include "local_tensor/scalar.h"

namespace rankcheck {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Set by scripts/gpu-check.sh, where a missing GPU is a failure and no reason to skip.
inline bool gpu_required() { return std::getenv("RANKCHECK_REQUIRE_GPU") != nullptr; }

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "rankcheck-test-XXXXXX";
    path_ = mkdtemp(pattern.data());
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Values of many magnitudes, whose sums depend on the order. With `specials`, some are NaN, Inf, a
/// zero, an extreme or a subnormal.
inline Tensor random_term(DType dtype, int64_t count, uint64_t seed, bool specials = false) {
  std::mt19937_64 random(seed);
  const std::array<Bits, 8> special = {from_double(dtype, NAN),
                                       from_double(dtype, INFINITY),
                                       from_double(dtype, -INFINITY),
                                       from_double(dtype, -0.0),
                                       0,
                                       highest(dtype),
                                       lowest(dtype),
                                       1};
  Tensor term = Tensor::uninitialized(dtype, {count});
  for (int64_t i = 0; i < count; ++i) {
    const auto word = static_cast<int64_t>(random());
    const Bits plain =
        is_floating(dtype)
            ? from_double(dtype, std::ldexp(static_cast<double>(word), -63 + (word & 3)))
            : from_integer(dtype, dtype == DType::boolean ? word & 1 : word);
    term.set_bits(i, specials && random() % 6 == 0 ? special[random() % special.size()] : plain);
  }
  return term;
}

/// Every reducing collective, with the sum, an average and the maximum.
inline std::vector<Tensor> reduce_random_terms(const Communicator& all, DType dtype,
                                               int64_t count) {
  const Tensor term = random_term(dtype, count * all.size(), all.rank(), /*specials=*/true);
  std::vector<Tensor> results;
  for (const ReduceOp op : {ReduceOp::sum, ReduceOp::avg, ReduceOp::max}) {
    results.push_back(all.all_reduce(term.view(0, {term.numel() - 1}), op));
    results.push_back(all.reduce_scatter(term, op));
    results.push_back(all.reduce(term, op, all.size() / 2));
  }
  return results;
}

/// Workers that all run one body.
struct Rig {
  Rig(decltype(WorkerProgram::open_backend) open, Profile::Base backend, const RankBody& body,
      const Prediction& prediction, const BackendOptions& options = {})
      : body(body),
        workers({std::move(open), options, [body](const std::string&) { return body; }}),
        replayer(workers, backend, prediction) {}

  Replayed replay(const Mesh& mesh) { return replayer.replay(mesh, "", body); }

  RankBody body;
  Workers workers;
  Replayer replayer;
};

/// `same`, or else what went wrong.
inline std::string verdict(const Replayed& replayed) {
  if (replayed.status != Replayed::Status::compared) return "not compared: " + replayed.reason;
  return replayed.comparison.difference ? replayed.comparison.difference->message : "same";
}

}  // namespace rankcheck
