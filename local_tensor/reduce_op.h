#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "local_tensor/names.h"

namespace rankcheck {

/// A Partial placement takes the first four.
enum class ReduceOp : uint8_t { sum, max, min, avg, prod, premul_sum };

inline constexpr std::array<std::string_view, 6> reduce_op_names = {"sum", "max",  "min",
                                                                    "avg", "prod", "premul_sum"};

constexpr std::string_view name(ReduceOp op) { return reduce_op_names[static_cast<size_t>(op)]; }

/// Whether the result is one of the terms, so that nothing rounds.
constexpr bool selects(ReduceOp op) { return op == ReduceOp::min || op == ReduceOp::max; }

inline ReduceOp parse_reduce_op(std::string_view text) {
  return static_cast<ReduceOp>(find_name("op", text, reduce_op_names));
}

struct Reduction {
  Reduction(ReduceOp op = ReduceOp::sum, double scalar = 1) : op(op), scalar(scalar) {}

  ReduceOp op;
  /// What `premul_sum` multiplies this rank's term by, after rounding it to the tensor's dtype.
  double scalar;
};

}  // namespace rankcheck
