#pragma once

#include "local_tensor/tensor.h"
#include "reports/json.h"

namespace rankcheck {

/// A number, a special value by name, or bits such as `"0x7fc00000"`. A number is rounded to a
/// floating dtype, but one that the dtype cannot hold at all is an error.
Bits read_element(const Field& field, DType dtype);

/// A flat list with exactly the elements of `shape`.
Tensor read_tensor(const Field& field, DType dtype, const Shape& shape);

/// The plainest form that reads back with the same bits.
Json element_json(DType dtype, Bits bits);
Json tensor_json(const Tensor& tensor);

}  // namespace rankcheck
