#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "local_tensor/errors.h"
#include "local_tensor/memory_budget.h"
#include "local_tensor/scalar.h"
#include "local_tensor/simulator.h"

namespace rankcheck {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

using Values = std::vector<double>;
using Indices = std::vector<int64_t>;

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinite = std::numeric_limits<double>::infinity();

inline void PrintTo(const Tensor& tensor, std::ostream* out) { *out << to_string(tensor, 32); }

inline Tensor flat(const Values& values, DType dtype = DType::float32) {
  return Tensor::from_values(dtype, {std::ssize(values)}, values);
}

/// Holds `first`, `first + 1`, ...
inline Tensor counting(const Shape& shape, double first = 1, DType dtype = DType::float32) {
  Values values(count_elements(shape));
  std::iota(values.begin(), values.end(), first);
  return Tensor::from_values(dtype, shape, values);
}

/// Equality that tells the zeros apart and takes any NaN for any other.
inline bool identical(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

/// The message of the `Error` that `action` throws.
template <class Error = BadInput>
std::string thrown_by(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

inline testing::AssertionResult finished(const Outcome& outcome) {
  if (outcome.finished()) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << (outcome.thrown.empty() ? outcome.stall->message : outcome.thrown[0].message);
}

/// What each rank returns from a run that must finish.
inline std::vector<Tensor> run_ranks(const Mesh& mesh, const std::function<Tensor(Rank&)>& body,
                                     const Profile& profile = Profile::nccl()) {
  std::vector<Tensor> results(mesh.world_size());
  EXPECT_TRUE(
      finished(simulate(mesh, profile, [&](Rank& rank) { results[rank.index()] = body(rank); })));
  return results;
}

/// Lowers the memory budget for its lifetime.
class MemoryLimit {
 public:
  explicit MemoryLimit(int64_t bytes) { set_memory_budget_bytes(bytes); }
  ~MemoryLimit() { set_memory_budget_bytes(before_); }

 private:
  int64_t before_ = memory_budget_bytes();
};

/// Whether both are views of the very same elements.
inline bool aliases(const Tensor& a, const Tensor& b) {
  return a.data() == b.data() && a.dtype() == b.dtype() && a.shape() == b.shape();
}

}  // namespace rankcheck
