#include <random>

#include "local_tensor/fold.h"
#include "tests/local_tensor/exact_format.h"

namespace rankcheck {
namespace {

/// One hop: the holder of `own` combines it with `received`.
Tensor absorb(const Profile& profile, Reduction reduction, const Tensor& own,
              const Tensor& received) {
  Tensor out = Tensor::empty(own.dtype(), own.shape());
  Reducer(profile.arithmetic(), own.dtype(), reduction, 2)
      .absorb(own.data(), received.data(), out.mutable_data(), out.numel());
  return out;
}

void expect_on_all_pairs(const Profile& profile, DType dtype, Reduction reduction,
                         const std::function<double(double own, double received)>& expected) {
  const ExactFormat exact(dtype);
  const Tensor received = all_encodings(dtype);
  for (Bits own = 0; own < 256; ++own) {
    const Tensor out = absorb(
        profile, reduction, Tensor::from_bits(dtype, {256}, std::vector<Bits>(256, own)), received);
    for (int other = 0; other < 256; ++other) {
      if (!identical(exact.values()[out.bits(other)],
                     expected(exact.values()[own], exact.values()[other]))) {
        FAIL() << fmt::format("{} {} of {:#x} and {:#x} gives {:#x}", name(dtype),
                              name(reduction.op), own, other, out.bits(other));
      }
    }
  }
}

/// `mpfr_min` or `mpfr_max`, which drop NaN and put -0 below +0.
double exact_extreme(ReduceOp op, double a, double b) {
  MPFR_DECL_INIT(first, 53);
  MPFR_DECL_INIT(second, 53);
  mpfr_set_d(first, a, MPFR_RNDN);
  mpfr_set_d(second, b, MPFR_RNDN);
  (op == ReduceOp::max ? mpfr_max : mpfr_min)(first, first, second, MPFR_RNDN);
  return mpfr_get_d(first, MPFR_RNDN);
}

TEST(Float64Arithmetic, TheNanThatIsKeptDoesNotDependOnThePosition) {
  constexpr Bits own = 0x7ff8000000000001;
  constexpr Bits received = 0x7ff0000000000002;
  constexpr Bits infinity = 0x7ff0000000000000;
  const auto filled = [](Bits bits) {
    return Tensor::from_bits(DType::float64, {67}, std::vector<Bits>(67, bits));
  };
  for (const Profile& profile : {Profile::nccl(), Profile::gloo(), Profile::ideal()}) {
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::prod, ReduceOp::premul_sum}) {
      EXPECT_EQ(absorb(profile, op, filled(own), filled(received)), filled(0x7ff8000000000002));
      EXPECT_EQ(absorb(profile, op, filled(own), filled(0)), filled(own));
    }
    EXPECT_EQ(absorb(profile, ReduceOp::prod, filled(infinity), filled(0)),
              filled(0xfff8000000000000));
  }
}

TEST(Float8Arithmetic, IdealRoundsOnceAndPropagatesNan) {
  for (const DType dtype : std::span(narrow_floats).last(4)) {
    ExactFormat exact(dtype);
    const Overflow mode = dtype == DType::float8_e4m3fn ? Overflow::saturate : Overflow::nonfinite;
    expect_on_all_pairs(Profile::ideal(), dtype, ReduceOp::sum,
                        [&](double a, double b) { return exact.multiply_add(a, 1, b, mode); });
    expect_on_all_pairs(Profile::ideal(), dtype, ReduceOp::prod,
                        [&](double a, double b) { return exact.multiply_add(a, b, -0.0, mode); });
    for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
      expect_on_all_pairs(Profile::ideal(), dtype, op, [&](double a, double b) {
        return std::isunordered(a, b) ? not_a_number : exact_extreme(op, a, b);
      });
    }
  }
}

TEST(Float8Arithmetic, NcclComputesInFloat16AndSaturates) {
  ExactFormat half(DType::float16);
  for (const DType dtype : {DType::float8_e4m3fn, DType::float8_e5m2}) {
    ExactFormat exact(dtype);
    const auto step = [&](double a, double b, double c) {
      return exact.round(half.multiply_add(a, b, c, Overflow::nonfinite), Overflow::saturate);
    };
    expect_on_all_pairs(Profile::nccl(), dtype, ReduceOp::sum,
                        [&](double a, double b) { return step(a, 1, b); });
    expect_on_all_pairs(Profile::nccl(), dtype, ReduceOp::prod,
                        [&](double a, double b) { return step(a, b, -0.0); });
    expect_on_all_pairs(Profile::nccl(), dtype, {ReduceOp::premul_sum, 1.75},
                        [&](double a, double b) { return step(step(1.75, a, -0.0), 1, b); });
    for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
      expect_on_all_pairs(Profile::nccl(), dtype, op, [&](double a, double b) {
        return exact.round(exact_extreme(op, a, b), Overflow::saturate);
      });
    }
  }
}

/// Every encoding meets a random one, one that nearly cancels its product, and the smallest ones,
/// which decide the rounding of a product that is a tie.
TEST(HalfArithmetic, FusedMultiplyAddRoundsOnce) {
  std::mt19937 random(1);
  for (const DType dtype : {DType::bfloat16, DType::float16}) {
    ExactFormat exact(dtype);
    const Values& values = exact.values();
    const Tensor own = all_encodings(dtype);
    for (const double scalar : {1.5, -0.333984375, 0x1.9ap-9, 129.0}) {
      std::vector<Bits> addends(values.size());
      for (size_t code = 0; code < values.size(); ++code) {
        const std::array<Bits, 4> choices = {random() % 0x10000, 0x0001, 0x8001,
                                             from_double(dtype, -scalar * values[code])};
        addends[code] = choices[random() % 4];
      }
      const Tensor out = absorb(Profile::nccl(), {ReduceOp::premul_sum, scalar}, own,
                                Tensor::from_bits(dtype, own.shape(), addends));
      for (int64_t code = 0; code < own.numel(); ++code) {
        const double expected =
            exact.multiply_add(scalar, values[code], values[addends[code]], Overflow::nonfinite);
        if (!identical(values[out.bits(code)], expected)) {
          FAIL() << fmt::format("{} {} x {:#x} + {:#x}", name(dtype), scalar, code, addends[code]);
        }
      }
    }
  }
}

TEST(Fold, FollowsTheTreeItIsGivenAcrossBlocks) {
  constexpr size_t count = 5000;
  const auto reducer = Reducer({}, DType::float32, ReduceOp::sum, 4);
  std::vector<Tensor> terms;
  for (const double value : {0x1p24, 1.0, 1.0, 1.0}) terms.push_back(flat(Values(count, value)));
  const auto sum = [&](const ReductionTree& tree) { return fold(reducer, terms, tree); };
  EXPECT_EQ(sum(chain(std::array{0, 1, 2, 3})), flat(Values(count, 0x1p24)));
  EXPECT_EQ(sum(balanced_tree(4)), flat(Values(count, 0x1p24 + 2)));
  EXPECT_EQ(sum(chain(std::array{3, 2, 1, 0})), flat(Values(count, 0x1p24 + 4)));
}

TEST(Fold, ScalesEveryTermOfATreeOnce) {
  std::vector<Tensor> terms(7);
  for (int i = 0; i < 7; ++i) terms[i] = flat({std::ldexp(1.0, i)});
  const Reducer reducer({}, DType::float32, {ReduceOp::premul_sum, 3}, 7);
  EXPECT_EQ(fold(reducer, terms, balanced_tree(7)), flat({3 * 127}));
}

}  // namespace
}  // namespace rankcheck
