#include "reports/element_json.h"

#include <charconv>
#include <cmath>

#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

Bits read_bits(const Field& field, DType dtype) {
  const std::string& text = field.text();
  const char* end = text.data() + text.size();
  Bits bits = 0;
  const auto result = std::from_chars(text.data() + 2, end, bits, 16);
  const int width = dtype == DType::boolean ? 1 : static_cast<int>(8 * size_bytes(dtype));
  if (result.ec != std::errc{} || result.ptr != end ||
      static_cast<int>(std::bit_width(bits)) > width) {
    field.fail("\"{:.80}\" is not the bits of a {}", text, name(dtype));
  }
  return bits;
}

}  // namespace

Bits read_element(const Field& field, DType dtype) {
  const Json& json = field.json();
  if (json.is_string() && (field.text().starts_with("0x") || field.text().starts_with("0X"))) {
    return read_bits(field, dtype);
  }
  if (json.is_array()) field.fail("expected an element, not a list; values are flat and row-major");
  if (json.is_boolean() && dtype == DType::boolean) return static_cast<Bits>(field.boolean());
  if (is_floating(dtype)) {
    const double value = field.number();
    const Bits bits = from_double(dtype, value, Overflow::nonfinite);
    if (std::isnan(value) || is_finite(dtype, bits) || to_double(dtype, bits) == value) return bits;
  } else if (json.is_string()) {
    if (field.number() == 0) return 0;
  } else if (const Bits bits = from_integer(dtype, field.integer());
             to_integer(dtype, bits) == field.integer()) {
    return bits;
  }
  field.fail("{} is outside {}, which holds {} to {}", json_text(json), name(dtype),
             value_text(dtype, lowest(dtype)), value_text(dtype, highest(dtype)));
}

Tensor read_tensor(const Field& field, DType dtype, const Shape& shape) {
  const auto count = static_cast<int64_t>(field.size());
  if (count != count_elements(shape)) {
    const bool nested = count > 0 && field.json()[0].is_array();
    field.fail("shape {} needs {} values, but there are {}{}", to_string(shape),
               count_elements(shape), count, nested ? " lists; values are flat and row-major" : "");
  }
  Tensor tensor = Tensor::uninitialized(dtype, shape);
  for (int64_t i = 0; i < count; ++i) tensor.set_bits(i, read_element(field.at(i), dtype));
  return tensor;
}

Json element_json(DType dtype, Bits bits) {
  if (!is_floating(dtype)) return to_integer(dtype, bits);
  const double value = to_double(dtype, bits);
  if (std::isnan(value) && bits != float_format(dtype).nan) return bits_text(dtype, bits);
  const std::string text = value_text(dtype, bits);
  double shortest = 0;
  std::from_chars(text.data(), text.data() + text.size(), shortest);
  return number_json(from_double(dtype, shortest) == bits ? shortest : value);
}

Json tensor_json(const Tensor& tensor) {
  Json::array_t elements;
  elements.reserve(tensor.numel());
  for (int64_t i = 0; i < tensor.numel(); ++i)
    elements.push_back(element_json(tensor.dtype(), tensor.bits(i)));
  return elements;
}

}  // namespace rankcheck
