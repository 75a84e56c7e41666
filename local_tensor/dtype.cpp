#include "local_tensor/dtype.h"

#include <algorithm>
#include <map>

#include "local_tensor/names.h"

namespace rankcheck {

DType parse_dtype(std::string_view text) {
  static const std::map<std::string_view, DType> short_names = {
      {"float", DType::float32},      {"fp32", DType::float32},
      {"f32", DType::float32},        {"double", DType::float64},
      {"fp64", DType::float64},       {"f64", DType::float64},
      {"bf16", DType::bfloat16},      {"half", DType::float16},
      {"fp16", DType::float16},       {"f16", DType::float16},
      {"e4m3", DType::float8_e4m3fn}, {"e4m3fn", DType::float8_e4m3fn},
      {"e5m2", DType::float8_e5m2},   {"int", DType::int32},
      {"long", DType::int64}};
  constexpr std::string_view prefix = "torch.";
  std::string folded = fold_name(text);
  if (folded.starts_with(prefix)) folded.erase(0, prefix.size());
  const auto found = short_names.find(folded);
  if (found != short_names.end()) return found->second;
  return all_dtypes[find_name("dtype", folded, dtype_names)];
}

}  // namespace rankcheck
