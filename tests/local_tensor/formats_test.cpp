#include "local_tensor/cast.h"
#include "tests/local_tensor/exact_format.h"

namespace rankcheck {
namespace {

constexpr std::array overflow_modes = {Overflow::nonfinite, Overflow::saturate};

class NarrowFloat : public testing::TestWithParam<DType> {
 protected:
  template <class Wide>
  void expect_exact_rounding() {
    const std::vector<Wide> edges = exact_.rounding_edges<Wide>();
    Tensor stored = Tensor::empty(dtype_, {std::ssize(edges)});
    for (const Overflow mode : overflow_modes) {
      store_elements(dtype_, edges.data(), stored.numel(), stored.mutable_data(), mode);
      for (int64_t i = 0; i < stored.numel(); ++i) {
        const Bits bits = stored.bits(i);
        if (!identical(exact_.values()[bits], exact_.round(edges[i], mode)) ||
            from_double(dtype_, edges[i], mode) != bits) {
          FAIL() << fmt::format("{:a} gives {:#x} in mode {}", edges[i], bits, int(mode));
        }
      }
    }
  }

  DType dtype_ = GetParam();
  ExactFormat exact_{dtype_};
};

INSTANTIATE_TEST_SUITE_P(, NarrowFloat, testing::ValuesIn(narrow_floats),
                         [](const auto& test) { return std::string(name(test.param)); });

TEST_P(NarrowFloat, EveryEncodingHasItsExactValue) {
  for (Bits code = 0; code < exact_.values().size(); ++code) {
    const double value = exact_.values()[code];
    ASSERT_TRUE(identical(to_double(dtype_, code), value)) << code;
    ASSERT_EQ(is_nan(dtype_, code), std::isnan(value)) << code;
    ASSERT_EQ(is_finite(dtype_, code), std::isfinite(value)) << code;
  }
  EXPECT_EQ(exact_.values()[highest(dtype_)], exact_.largest());
  EXPECT_EQ(exact_.values()[lowest(dtype_)], -exact_.largest());
}

TEST_P(NarrowFloat, FloatRoundsAsMpfrAtEveryEdge) { expect_exact_rounding<float>(); }

TEST_P(NarrowFloat, DoubleRoundsAsMpfrAtEveryEdge) { expect_exact_rounding<double>(); }

TEST_P(NarrowFloat, BulkCastsEqualScalarOnesOnEveryInput) {
  const Tensor inputs = all_encodings(dtype_);
  for (const DType target : all_dtypes) {
    if (!is_floating(target)) continue;
    for (const Overflow mode : overflow_modes) {
      const Tensor bulk = cast(inputs, target, mode);
      for (int64_t code = 0; code < inputs.numel(); ++code) {
        if (bulk.bits(code) != from_double(target, exact_.values()[code], mode)) {
          FAIL() << code << " to " << name(target);
        }
      }
    }
  }
}

TEST(Cast, ScalarsRoundOnceAndTensorsByWayOfFloat32) {
  const std::vector<std::pair<DType, double>> steps = {{DType::bfloat16, 0x1p-7},
                                                       {DType::float16, 0x1p-10},
                                                       {DType::float8_e4m3fn, 0x1p-3},
                                                       {DType::float8_e5m2, 0x1p-2}};
  for (const auto& [dtype, step] : steps) {
    const double just_above_tie = 1 + step / 2 + 0x1p-40;
    EXPECT_EQ(to_double(dtype, from_double(dtype, just_above_tie)), 1 + step);
    EXPECT_EQ(cast(flat({just_above_tie}, DType::float64), dtype).value(0), 1);
  }
}

TEST(Cast, Float8OverflowsAsInPyTorch) {
  const auto bytes = [](const Values& values, DType dtype) {
    return cast(flat(values), dtype).reinterpret(DType::uint8).values();
  };
  EXPECT_THAT(bytes({465, 1e9, infinite, -infinite, not_a_number, 0x1p-10}, DType::float8_e4m3fn),
              ElementsAre(0x7e, 0x7e, 0x7e, 0xfe, 0x7f, 0));
  EXPECT_THAT(cast(flat({61439, 61440}), DType::float8_e5m2).values(),
              ElementsAre(57344, infinite));
  for (const DType fnuz : {DType::float8_e4m3fnuz, DType::float8_e5m2fnuz}) {
    EXPECT_THAT(bytes({1e9, -infinite, -0.0, -1e-30}, fnuz), ElementsAre(0x80, 0x80, 0, 0));
  }
}

TEST(Cast, WideFloatsSaturateOnRequest) {
  const Tensor huge = flat({1e300, -infinite}, DType::float64);
  EXPECT_THAT(cast(huge, DType::float32).values(), ElementsAre(infinite, -infinite));
  EXPECT_THAT(cast(huge, DType::float32, Overflow::saturate).values(),
              ElementsAre(0x1.fffffep127, -0x1.fffffep127));
  EXPECT_THAT(cast(huge, DType::float64, Overflow::saturate).values(),
              ElementsAre(1e300, -0x1.fffffffffffffp1023));
}

TEST(Cast, FloatsOutsideAnIntegersRangeGiveItsLimits) {
  EXPECT_THAT(cast(flat({1e20, -infinite, not_a_number, -2.9}), DType::int32).values(),
              ElementsAre(2147483647, -2147483648.0, 0, -2));
  EXPECT_EQ(from_double(DType::int64, 0x1p63), 0x7fffffffffffffffU);
}

TEST(Cast, FindsNonfiniteElements) {
  EXPECT_FALSE(has_nonfinite(flat({1, 3e38})));
  EXPECT_FALSE(has_nonfinite(flat({-1}, DType::int32)));
  EXPECT_TRUE(has_nonfinite(flat({1, -infinite}, DType::bfloat16)));
  EXPECT_TRUE(has_nonfinite(flat({1, not_a_number}, DType::float8_e4m3fnuz)));
}

TEST(Scalar, PrintsValuesAndBits) {
  EXPECT_EQ(value_text(DType::float32, 0x3dcccccd), "0.1");
  EXPECT_EQ(value_text(DType::float16, 0x8000), "-0");
  EXPECT_EQ(value_text(DType::float16, 0xfc00), "-inf");
  EXPECT_EQ(value_text(DType::float32, 0xffc00001), "nan");
  EXPECT_EQ(value_text(DType::int64, lowest(DType::int64)), "-9223372036854775808");
  EXPECT_EQ(value_text(DType::int8, lowest(DType::int8)), "-128");
  EXPECT_EQ(bits_text(DType::bfloat16, 0x7f), "0x007f");
}

TEST(Scalar, AnyNanIsTheSameValueButTheZerosDiffer) {
  EXPECT_TRUE(same_value(DType::float16, 0x7e00, 0xffff));
  EXPECT_FALSE(same_value(DType::float16, 0x0000, 0x8000));
  EXPECT_FALSE(same_value(DType::float16, 0x7c00, 0x7e00));
}

TEST(DTypeName, IsReadAsPeopleWriteIt) {
  for (const DType dtype : all_dtypes) EXPECT_EQ(parse_dtype(name(dtype)), dtype);
  EXPECT_EQ(parse_dtype("torch.bool"), DType::boolean);
  EXPECT_EQ(parse_dtype(" BF16 "), DType::bfloat16);
  EXPECT_THAT(thrown_by([] { parse_dtype("flaot32"); }), HasSubstr("did you mean \"float32\""));
}

}  // namespace
}  // namespace rankcheck
