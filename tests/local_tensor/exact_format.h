#pragma once

// The narrow float formats as their specifications give them, computed by MPFR.

#include <mpfr.h>

#include "tests/local_tensor/support.h"

namespace rankcheck {

class ExactFormat {
 public:
  explicit ExactFormat(DType dtype) : spec_(spec_of(dtype)) {
    mpfr_init2(narrow_, spec_.mantissa_bits + 1);
    // Wide enough for any sum of a bfloat16 product and a bfloat16.
    for (mpfr_t& operand : operands_) mpfr_init2(operand, 640);
    const int half = size_bytes(dtype) == 1 ? 0x80 : 0x8000;
    values_.resize(2 * static_cast<size_t>(half));
    for (int code = 0; code < half; ++code) {
      values_[code] = magnitude(code);
      values_[half + code] = -values_[code];
    }
    if (!spec_.negative_zero) values_[half] = not_a_number;
  }
  ExactFormat(const ExactFormat&) = delete;
  ExactFormat& operator=(const ExactFormat&) = delete;
  ~ExactFormat() {
    mpfr_clear(narrow_);
    for (mpfr_t& operand : operands_) mpfr_clear(operand);
  }

  /// The value of every encoding.
  const Values& values() const { return values_; }
  double largest() const { return spec_.largest; }

  double round(double value, Overflow overflow) { return multiply_add(value, 1, -0.0, overflow); }

  /// a x b + c, rounded once.
  double multiply_add(double a, double b, double c, Overflow overflow) {
    mpfr_set_d(operands_[0], a, MPFR_RNDN);
    mpfr_mul_d(operands_[0], operands_[0], b, MPFR_RNDN);
    mpfr_set_d(operands_[1], c, MPFR_RNDN);
    int direction = mpfr_add(narrow_, operands_[0], operands_[1], MPFR_RNDN);
    const mpfr_exp_t usual = mpfr_get_emin();
    mpfr_set_emin(2 - spec_.bias - spec_.mantissa_bits);
    direction = mpfr_check_range(narrow_, direction, MPFR_RNDN);
    mpfr_subnormalize(narrow_, direction, MPFR_RNDN);
    mpfr_set_emin(usual);
    const double rounded = mpfr_get_d(narrow_, MPFR_RNDN);
    if (rounded == 0 && !spec_.negative_zero) return 0;
    if (!(std::abs(rounded) > spec_.largest)) return rounded;
    if (overflow == Overflow::saturate) return std::copysign(spec_.largest, rounded);
    return spec_.infinity ? std::copysign(infinite, rounded) : not_a_number;
  }

  /// Every finite value and midpoint, the `Wide` neighbours of each, and the extremes of `Wide`.
  template <class Wide>
  std::vector<Wide> rounding_edges() const {
    using Limits = std::numeric_limits<Wide>;
    std::vector<Wide> edges = {Limits::quiet_NaN(), Limits::signaling_NaN(), Limits::infinity(),
                               Limits::max(), Limits::min()};
    for (size_t code = 0; values_[code] <= spec_.largest; ++code) {
      const double value = values_[code];
      const bool last = value == spec_.largest;
      const double step = last ? value - values_[code - 1] : values_[code + 1] - value;
      for (const auto point : {static_cast<Wide>(value), static_cast<Wide>(value + step / 2)}) {
        edges.push_back(point);
        edges.push_back(std::nextafter(point, Wide{0}));
        edges.push_back(std::nextafter(point, Limits::infinity()));
      }
      if (last) break;
    }
    for (size_t i = 0, count = edges.size(); i < count; ++i) edges.push_back(-edges[i]);
    return edges;
  }

 private:
  struct Spec {
    int mantissa_bits;
    int bias;
    double largest;
    bool infinity;
    bool negative_zero;
  };

  static Spec spec_of(DType dtype) {
    switch (dtype) {
      case DType::bfloat16: return {7, 127, 0x1.fep127, true, true};
      case DType::float16: return {10, 15, 65504, true, true};
      case DType::float8_e4m3fn: return {3, 7, 448, false, true};
      case DType::float8_e5m2: return {2, 15, 57344, true, true};
      case DType::float8_e4m3fnuz: return {3, 8, 240, false, false};
      case DType::float8_e5m2fnuz: return {2, 16, 57344, false, false};
      default: throw std::logic_error("not a narrow float");
    }
  }

  double magnitude(int code) {
    const int exponent = code >> spec_.mantissa_bits;
    const int fraction = code % (1 << spec_.mantissa_bits);
    mpfr_set_ui_2exp(narrow_, fraction + (exponent > 0 ? 1 << spec_.mantissa_bits : 0),
                     std::max(exponent, 1) - spec_.bias - spec_.mantissa_bits, MPFR_RNDN);
    const double value = mpfr_get_d(narrow_, MPFR_RNDN);
    if (value <= spec_.largest) return value;
    return spec_.infinity && fraction == 0 ? infinite : not_a_number;
  }

  Spec spec_;
  Values values_;
  mpfr_t narrow_;
  std::array<mpfr_t, 2> operands_;
};

inline constexpr std::array narrow_floats = {DType::bfloat16,        DType::float16,
                                             DType::float8_e4m3fn,   DType::float8_e5m2,
                                             DType::float8_e4m3fnuz, DType::float8_e5m2fnuz};

/// Every encoding of an 8- or 16-bit dtype, in order.
inline Tensor all_encodings(DType dtype) {
  std::vector<Bits> codes(size_t{1} << (8 * size_bytes(dtype)));
  std::iota(codes.begin(), codes.end(), 0);
  return Tensor::from_bits(dtype, {std::ssize(codes)}, codes);
}

}  // namespace rankcheck
