#pragma once

// Single elements of a dtype that is known only at run time.

#include <string>

#include "local_tensor/dtype.h"

namespace rankcheck {

/// Exact, except for int64 values beyond 2^53.
double to_double(DType dtype, Bits bits);

/// `dtype` must be an integer type or bool.
int64_t to_integer(DType dtype, Bits bits);

/// Rounds once to a floating dtype. To an integer it truncates, as `cast` does.
Bits from_double(DType dtype, double value);
Bits from_double(DType dtype, double value, Overflow overflow);

/// Wraps to an integer dtype; rounds to a floating one, as `cast` does.
Bits from_integer(DType dtype, int64_t value);

bool is_nan(DType dtype, Bits bits);
bool is_finite(DType dtype, Bits bits);

/// Equal bits, or two NaNs.
bool same_value(DType dtype, Bits a, Bits b);

/// The finite extremes of any dtype.
Bits highest(DType dtype);
Bits lowest(DType dtype);

/// The shortest text that reads back as the value: `1.5`, `-0`, `nan`, `-inf`.
std::string value_text(DType dtype, Bits bits);

/// The encoding at full width: `0x7fc00000`.
std::string bits_text(DType dtype, Bits bits);

}  // namespace rankcheck
