#include "local_tensor/cast.h"
#include "local_tensor/slicing.h"
#include "tests/local_tensor/support.h"

namespace rankcheck {
namespace {

TEST(Tensor, CopiesShareBytesUntilOneIsWritten) {
  Tensor original = counting({4});
  Tensor copy = original;
  const Tensor view = original.view(1, {2});
  EXPECT_TRUE(aliases(copy, original));
  EXPECT_EQ(view.data(), original.data(1));
  copy.set_bits(0, 0);
  EXPECT_EQ(original, flat({1, 2, 3, 4}));
  original.set_bits(1, 0);
  EXPECT_EQ(original, flat({1, 0, 3, 4}));
  EXPECT_EQ(copy, flat({0, 2, 3, 4}));
  EXPECT_EQ(view, flat({2, 3}));
}

TEST(Tensor, TheOnlyOwnerWritesInPlace) {
  Tensor tensor = counting({4});
  const std::byte* before = tensor.data();
  EXPECT_EQ(tensor.mutable_data(), before);
}

TEST(Tensor, CopiesShareWhatIsDerivedAlikeUntilTheBytesChange) {
  const auto derived = [](const Tensor& from, int64_t setting) {
    return from.derive({1}, {setting}, [&] { return flat({from.value(0) + double(setting)}); });
  };
  Tensor original = counting({4});
  Tensor copy = original;
  const Tensor first = derived(original, 10);
  EXPECT_TRUE(aliases(derived(copy, 10), first));
  EXPECT_EQ(derived(copy, 20), flat({21}));
  EXPECT_EQ(derived(copy.view(0, {3}), 10), flat({11}));
  EXPECT_EQ(derived(copy.view(1, {3}), 10), flat({12}));
  copy = {};
  original.set_bits(0, 0);
  EXPECT_EQ(derived(original, 10), flat({10}));
}

TEST(SmallVector, CopiesAndMovesInlineAndAllocatedItems) {
  for (const Shape& items : {Shape{}, Shape{1, 2}, Shape{1, 2, 3, 4, 5, 6}}) {
    for (Shape target : {Shape{9}, Shape(7, 9)}) {
      Shape source = items;
      target = std::move(source);
      source = target;
      const Shape moved = std::move(target);
      EXPECT_THAT(source, testing::ElementsAreArray(items));
      EXPECT_THAT(moved, testing::ElementsAreArray(items));
    }
  }
}

TEST(Shape, RavelUndoesUnravel) {
  const Shape shape = {3, 1, 5};
  for (int64_t flat = 0; flat < 15; ++flat) EXPECT_EQ(ravel(unravel(flat, shape), shape), flat);
}

TEST(Tensor, UnwrittenMemoryHoldsFinitePoison) {
  for (const DType dtype : all_dtypes) {
    const Tensor tensor = Tensor::empty(dtype, {3});
    EXPECT_FALSE(has_nonfinite(tensor));
    EXPECT_THAT(tensor.reinterpret(DType::uint8).values(),
                testing::Each(dtype == DType::boolean ? 1 : 0x5a));
    EXPECT_THAT(Tensor::zeros(dtype, {3}).values(), ElementsAre(0, 0, 0));
  }
}

TEST(Tensor, MayHaveNoDimsOrNoElements) {
  EXPECT_EQ(to_string(counting({})), "float32[] {1}");
  Tensor none = Tensor::empty(DType::int64, {3, 0});
  EXPECT_NE(none.mutable_data(), nullptr);
  EXPECT_EQ(to_string(none.reshape({0, 7})), "int64[0, 7] {}");
}

TEST(Tensor, EqualityIsOfDtypeShapeAndBits) {
  EXPECT_EQ(flat({not_a_number}), flat({not_a_number}));
  EXPECT_NE(flat({0.0}), flat({-0.0}));
  EXPECT_NE(flat({0}), flat({0}, DType::int32));
  EXPECT_NE(counting({2, 3}), counting({3, 2}));
}

TEST(Tensor, ReinterpretingAnOddOffsetAlignsIt) {
  const Tensor word = counting({5}, 1, DType::uint8).view(1, {4}).reinterpret(DType::int32);
  EXPECT_EQ(word.bits(0), 0x05040302U);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(word.data()) % 4, 0U);
}

TEST(Tensor, RefusesWhatDoesNotFit) {
  const Tensor three = counting({3});
  EXPECT_THAT(thrown_by([&] { three.bits(3); }), HasSubstr("element 3 is outside"));
  EXPECT_THAT(thrown_by([&] { three.view(0, {2, 2}); }), HasSubstr("storage holds 3"));
  EXPECT_THROW(three.bits(-1), BadInput);
  EXPECT_THROW(three.view(2, {2}), BadInput);
  EXPECT_THROW(three.reshape({2}), BadInput);
  EXPECT_THROW(three.reinterpret(DType::int64), BadInput);
  EXPECT_THROW(Tensor::from_values(DType::int8, {2}, {1}), BadInput);
  EXPECT_THROW(concatenate(std::array{three, flat({1}, DType::int32)}), BadInput);
  EXPECT_THAT(thrown_by([] { Tensor::empty(DType::int64, {int64_t{1} << 61}); }),
              HasSubstr("overflows 64 bits"));
}

TEST(MemoryBudget, CountsLiveTensorsOnce) {
  const MemoryLimit limit(1024);
  Tensor first = Tensor::empty(DType::uint8, {600});
  Tensor shared = first;
  EXPECT_EQ(thrown_by<OutOfMemory>([&] { shared.mutable_data(); }),
            "a tensor of 600 bytes does not fit in memory: 600 bytes are in use, of 1.0 KiB");
  EXPECT_TRUE(aliases(shared, first));
  first = shared = Tensor();
  EXPECT_EQ(Tensor::empty(DType::uint8, {1024}).numel(), 1024);
}

TEST(MemoryBudget, ByDefaultRefusesMoreThanAnyMachineHas) {
  EXPECT_THAT(thrown_by<OutOfMemory>([] { Tensor::zeros(DType::int8, {int64_t{1} << 50}); }),
              HasSubstr("1.0 PiB"));
}

TEST(Slicing, PadsWithZerosAndTrimsTheEnd) {
  EXPECT_THAT(resize(counting({2, 2}), {3, 1}).values(), ElementsAre(1, 3, 0));
  EXPECT_THAT(resize(counting({0, 2}), {1, 2}).values(), ElementsAre(0, 0));
  EXPECT_THAT(stack_pieces(counting({2, 3}), {1, 3, 2}).values(),
              ElementsAre(1, 2, 4, 5, 3, 0, 6, 0));
}

TEST(Slicing, RefusesIndicesOutsideTheTensor) {
  EXPECT_THROW(take_along(counting({2, 3}), 1, {{2, 4}}), BadInput);
  EXPECT_THROW(take_along(counting({2, 3}), 2, {{0, 1}}), BadInput);
  EXPECT_THROW(spread_along(counting({2}), 0, {{0, 3}}, 5), BadInput);
  EXPECT_THROW(join_pieces(counting({7}), 0, 4, {2, 2}, {1, 3, 2}), BadInput);
}

TEST(Slicing, RefusesALayoutOfAnotherTensor) {
  const Layout layout = local_layout({4, 4}, {2}, {Placement::shard(1)}, 1);
  for (const Shape& shape : {Shape{2, 4}, Shape{4, 3}, Shape{16}, Shape{4, 4, 1}}) {
    Tensor other = counting(shape);
    EXPECT_THROW(take(other, layout), BadInput);
    EXPECT_THROW(put(other, layout, counting({4, 2})), BadInput);
  }
}

}  // namespace
}  // namespace rankcheck
