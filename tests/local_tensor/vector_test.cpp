// A loop over many elements takes the vector path that the processor allows, and a loop over one
// takes the plain path. The two must give the same bits for every 8- and 16-bit input.

#include <random>

#include "local_tensor/cast.h"
#include "local_tensor/fold.h"
#include "local_tensor/kernels.h"
#include "tests/local_tensor/exact_format.h"

namespace rankcheck {
namespace {

class VectorPath : public testing::TestWithParam<DType> {
 protected:
  /// A map of `inputs_` into tiles of this length.
  TileMap tiles_of(int64_t length) const {
    TileMap tiles{count_ / length, std::vector<int64_t>(count_ / length), {{length, 0}}};
    std::iota(tiles.row_tiles.begin(), tiles.row_tiles.end(), 0);
    return tiles;
  }

  DType dtype_ = GetParam();
  Tensor inputs_ = all_encodings(dtype_);
  int64_t count_ = inputs_.numel();
};

INSTANTIATE_TEST_SUITE_P(, VectorPath, testing::ValuesIn(narrow_floats),
                         [](const auto& test) { return std::string(name(test.param)); });

TEST_P(VectorPath, ReducesAsThePlainOne) {
  std::vector<Bits> codes(count_);
  std::iota(codes.begin(), codes.end(), 0);
  std::shuffle(codes.begin(), codes.end(), std::mt19937(1));
  const Tensor received = Tensor::from_bits(dtype_, {count_}, codes);
  for (const Profile& profile : {Profile::nccl(), Profile::gloo(), Profile::ideal()}) {
    for (size_t op = 0; op < reduce_op_names.size(); ++op) {
      const Reducer reducer(profile.arithmetic(), dtype_, {static_cast<ReduceOp>(op), 0.3}, 3);
      const auto in_steps_of = [&](int64_t step) {
        Tensor out = Tensor::empty(dtype_, {count_});
        for (int64_t i = 0; i < count_; i += step) {
          std::byte* result = out.mutable_data(i);
          reducer.start(received.data(i), result, step);
          reducer.absorb(inputs_.data(i), result, result, step);
          reducer.finish(result, step);
        }
        return out;
      };
      EXPECT_EQ(in_steps_of(count_), in_steps_of(1)) << name(profile.base) << reduce_op_names[op];
    }
  }
}

TEST_P(VectorPath, SumsAChainAsOneHopAtATime) {
  std::mt19937 random(2);
  std::vector<Bits> codes(count_);
  std::iota(codes.begin(), codes.end(), 0);
  std::vector<Tensor> terms(11);
  for (Tensor& term : terms) {
    std::shuffle(codes.begin(), codes.end(), random);
    term = Tensor::from_bits(dtype_, {count_}, codes);
  }
  for (const Profile& profile : {Profile::nccl(), Profile::ideal()}) {
    const Reducer reducer(profile.arithmetic(), dtype_, {}, 11);
    Tensor running = terms[0];
    for (const Tensor& term : std::span(terms).subspan(1))
      running = fold(reducer, std::array{running, term}, ring_chain(2, 0, 1));
    EXPECT_EQ(fold(reducer, terms, ring_chain(11, 0, 1)), running) << name(profile.base);
  }
}

TEST_P(VectorPath, ScalesAndCastsAsScalarCode) {
  for (const DType target : std::span(narrow_floats).last(4)) {
    for (const float scale : {1.0F, 0.37F, 0x1.8p100F}) {
      const Tensor bulk = cpu_kernels().cast(inputs_, flat({scale}), tiles_of(count_), target);
      for (int64_t i = 0; i < count_; ++i) {
        const float scaled = static_cast<float>(inputs_.value(i)) * scale;
        if (bulk.bits(i) != from_double(target, scaled, Overflow::saturate)) {
          FAIL() << fmt::format("{:#x} x {} to {}", i, scale, name(target));
        }
      }
    }
  }
}

TEST_P(VectorPath, TruncatesToIntegersAsScalarCode) {
  for (const DType target : all_dtypes) {
    if (is_floating(target)) continue;
    const Tensor bulk = cast(inputs_, target);
    for (int64_t i = 0; i < count_; ++i) {
      if (bulk.bits(i) != from_double(target, inputs_.value(i))) FAIL() << i << name(target);
    }
  }
}

TEST_P(VectorPath, FindsEachInputAmongZeros) {
  constexpr int64_t length = 256;
  const TileMap tile{1, {0}, {{length, 0}}};
  Tensor stretch = Tensor::zeros(dtype_, {length});
  for (int64_t code = 0; code < count_; ++code) {
    const int64_t place = code % (length - 1);
    stretch.set_bits(place, code);
    const double value = inputs_.value(code);
    if (!identical(cpu_kernels().amax(stretch, tile).value(0), std::abs(value)) ||
        has_nonfinite(stretch) == std::isfinite(value)) {
      FAIL() << code;
    }
    stretch.set_bits(place, 0);
  }
}

}  // namespace
}  // namespace rankcheck
