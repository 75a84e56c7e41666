#pragma once

#include "local_tensor/profile.h"
#include "local_tensor/tensor.h"

namespace rankcheck {

/// The steps of one reduction in one arithmetic, each over `count` elements. `out` may be the very
/// memory of an input, but must not otherwise overlap one.
class Reducer {
 public:
  Reducer(const Arithmetic& arithmetic, DType dtype, Reduction reduction, int group_size);

  DType dtype() const { return dtype_; }
  ReduceOp op() const { return op_; }

  /// Whether terms are multiplied by a scalar before they are added.
  bool premultiplies() const { return premultiplies_; }

  /// What a member that has received nothing sends: its term, premultiplied if that applies.
  void start(const std::byte* term, std::byte* out, int64_t count) const;
  /// Combines a member's untouched term with a value that it receives.
  void absorb(const std::byte* term, const std::byte* received, std::byte* out,
              int64_t count) const;
  /// The same for a chain of members, each receiving the result of the one before.
  void absorb_all(std::span<const std::byte* const> terms, const std::byte* received,
                  std::byte* out, int64_t count) const;
  /// Combines two running results.
  void merge(const std::byte* own, const std::byte* received, std::byte* out, int64_t count) const;
  /// Turns the last running result into the reduction's: the division of an average.
  void finish(std::byte* result, int64_t count) const;

  /// One elementwise loop.
  enum class Step : uint8_t { add, multiply, min, max, scale, scale_add, divide };

  /// What a loop needs to know.
  struct Settings {
    Arithmetic arithmetic;
    Bits scalar = 0;
    int divisor = 1;
  };

 private:
  Settings settings_;
  DType dtype_;
  ReduceOp op_;
  Step step_ = Step::add;
  bool premultiplies_;
};

}  // namespace rankcheck
