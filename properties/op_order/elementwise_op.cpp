#include "properties/op_order/elementwise_op.h"

#include <cmath>

#include "local_tensor/cast.h"
#include "local_tensor/scalar.h"

namespace rankcheck {

std::span<const std::string_view> scalars_of(OpKind kind) {
  static constexpr std::array<std::string_view, 8> all = {"nan", "posinf",    "neginf", "min",
                                                          "max", "threshold", "value",  "other"};
  switch (kind) {
    case OpKind::nan_to_num: return std::span(all).subspan(0, 3);
    case OpKind::clamp: return std::span(all).subspan(3, 2);
    case OpKind::threshold: return std::span(all).subspan(5, 2);
    case OpKind::add:
    case OpKind::mul:
    case OpKind::div: return std::span(all).subspan(7, 1);
    default: return {};
  }
}

ElementwiseOp::ElementwiseOp(const Args& args, DType input)
    : kind_(args.choice<OpKind>("op", op_names)), result_(input) {
  const std::span<const std::string_view> scalars = scalars_of(kind_);
  for (const auto& [key, value] : args.entries()) {
    const bool own = key == "op" || (key == "dtype" && kind_ == OpKind::to) ||
                     std::find(scalars.begin(), scalars.end(), key) != scalars.end();
    if (!own) throw BadInput("args.{}: {} has no such argument", key, name());
  }
  if (kind_ == OpKind::to) {
    result_ = args.get<DType>("dtype");
    return;
  }
  if (input == DType::boolean)
    throw BadInput("args.op: {} does not take bool; only `to` does", name());
  if (kind_ == OpKind::clamp && !args.has("min") && !args.has("max")) {
    throw BadInput("args.min: clamp needs min, max or both");
  }
  const bool compares = kind_ == OpKind::clamp || kind_ == OpKind::threshold;
  for (size_t i = 0; i < scalars.size(); ++i) {
    reals_[i] = args.number(scalars[i]);
    if (!reals_[i] && kind_ >= OpKind::threshold) throw BadInput("args.{}: is missing", scalars[i]);
    if (!reals_[i] || is_floating(input) || kind_ == OpKind::nan_to_num) continue;
    const auto* whole = args.find<int64_t>(scalars[i]);
    const bool fits = whole != nullptr && to_integer(input, from_integer(input, *whole)) == *whole;
    if (compares && !fits && (whole != nullptr || kind_ == OpKind::threshold)) {
      throw BadInput("args.{}: {} is not a value of {}", scalars[i], *reals_[i],
                     rankcheck::name(input));
    }
    if (whole != nullptr) integers_[i] = *whole;
    if (whole == nullptr || kind_ == OpKind::div) result_ = DType::float32;
  }
  if (kind_ == OpKind::nan_to_num && is_floating(input)) {
    reals_ = {reals_[0].value_or(0), reals_[1].value_or(to_double(input, highest(input))),
              reals_[2].value_or(to_double(input, lowest(input)))};
  }
}

template <class Wide>
Wide ElementwiseOp::apply_floating(Wide x) const {
  const auto scalar = [&](size_t i) { return static_cast<Wide>(*reals_[i]); };
  switch (kind_) {
    case OpKind::nan_to_num:
      if (std::isfinite(x)) return x;
      return scalar(std::isnan(x) ? 0 : x > 0 ? 1 : 2);
    case OpKind::relu: return x < 0 ? 0 : x;
    case OpKind::neg: return -x;
    case OpKind::abs: return std::abs(x);
    case OpKind::sign: return static_cast<Wide>(static_cast<int>(x > 0) - static_cast<int>(x < 0));
    case OpKind::floor: return std::floor(x);
    case OpKind::clamp:
      if (reals_[0] && (x < scalar(0) || std::isnan(scalar(0)))) x = scalar(0);
      if (reals_[1] && (x > scalar(1) || std::isnan(scalar(1)))) x = scalar(1);
      return x;
    case OpKind::threshold: return x <= scalar(0) ? scalar(1) : x;
    case OpKind::add: return x + scalar(0);
    case OpKind::mul: return x * scalar(0);
    case OpKind::div: return x / scalar(0);
    default: return x;
  }
}

int64_t ElementwiseOp::apply_integer(int64_t x) const {
  const auto wrapping = static_cast<uint64_t>(x);
  switch (kind_) {
    case OpKind::relu: return std::max<int64_t>(x, 0);
    case OpKind::neg: return static_cast<int64_t>(-wrapping);
    case OpKind::abs: return static_cast<int64_t>(x < 0 ? -wrapping : wrapping);
    case OpKind::sign: return static_cast<int>(x > 0) - static_cast<int>(x < 0);
    case OpKind::clamp:
      x = std::max(x, integers_[0].value_or(x));
      return std::min(x, integers_[1].value_or(x));
    case OpKind::threshold: return x <= *integers_[0] ? *integers_[1] : x;
    case OpKind::add: return static_cast<int64_t>(wrapping + *integers_[0]);
    case OpKind::mul: return static_cast<int64_t>(wrapping * *integers_[0]);
    default: return x;
  }
}

Tensor ElementwiseOp::operator()(const Tensor& tensor) const {
  if (kind_ == OpKind::to) return cast(tensor, result_);
  if (is_floating(result_)) {
    return map_elements(tensor, result_, float_format(result_).overflow,
                        [this](auto x) { return apply_floating(x); });
  }
  return map_elements_as<int64_t>(tensor, result_, {}, [this](auto x) { return apply_integer(x); });
}

}  // namespace rankcheck
