#pragma once

#include <memory>

#include "local_tensor/dtype.h"
#include "local_tensor/reduce_op.h"

namespace rankcheck {

/// What min and max make of NaN and of two zeros.
enum class NanRule : uint8_t {
  propagate,  ///< Any NaN gives NaN; -0 is below +0.
  drop,       ///< Only two NaNs give NaN; -0 is below +0.
  keep_own,   ///< A rank keeps its own value unless the incoming one compares strictly better.
};

/// How a backend combines two values. Every step rounds to the element type.
struct Arithmetic {
  NanRule min_max = NanRule::propagate;
  /// float8 is computed in float16 and narrowed with saturation, so that even Inf turns finite.
  bool float8_saturates = false;
  /// A floating average multiplies each term by 1/W, instead of dividing the sum.
  bool average_premultiplies = false;
  /// A rank multiplies its own term and adds the incoming value with one rounding; not in float8.
  bool fuses_multiply_add = false;
  /// A computed NaN below float64 has every exponent and mantissa bit set.
  bool all_ones_nan = false;

  /// Whether each term is multiplied by a scalar before it is added.
  bool premultiplies(ReduceOp op, DType dtype) const {
    return op == ReduceOp::premul_sum ||
           (op == ReduceOp::avg && is_floating(dtype) && average_premultiplies);
  }

  friend bool operator==(const Arithmetic&, const Arithmetic&) = default;
};

struct Tuning;

/// A backend's way of reducing: its arithmetic here, its order in `reduction_order.h`.
struct Profile {
  enum class Base : uint8_t { nccl, gloo, ideal };

  Base base = Base::nccl;
  /// Null for a plain profile. Copies share it.
  std::shared_ptr<const Tuning> shared_tuning;

  static Profile nccl() { return {Base::nccl}; }
  static Profile gloo() { return {Base::gloo}; }
  static Profile ideal() { return {Base::ideal}; }

  /// Throws BadInput where `validate_tuning` does.
  static Profile tuned(Base base, Tuning tuning);

  bool is_plain() const { return shared_tuning == nullptr; }
  const Tuning& tuning() const;

  Arithmetic arithmetic() const;

  /// Why the backend declines this reduction, or nothing if it takes it.
  std::string_view refusal(DType dtype, ReduceOp op) const;

  friend bool operator==(const Profile& a, const Profile& b);
};

inline constexpr std::array<std::string_view, 3> profile_names = {"nccl", "gloo", "ideal"};

constexpr std::string_view name(Profile::Base base) {
  return profile_names[static_cast<size_t>(base)];
}

Profile parse_profile(std::string_view text);

/// One line on what the profile models, and on how far real hardware has confirmed it.
std::string_view describe(Profile::Base base);

}  // namespace rankcheck
