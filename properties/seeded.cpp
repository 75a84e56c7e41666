#include "properties/seeded.h"

#include "local_tensor/element.h"

namespace rankcheck {
namespace {

/// MurmurHash3's finaliser.
constexpr uint32_t mix32(uint32_t word) {
  word = (word ^ (word >> 16)) * 0x85ebca6b;
  word = (word ^ (word >> 13)) * 0xc2b2ae35;
  return word ^ (word >> 16);
}

/// About t^(-1/4) for a uniform t, since a float's bits are close to its logarithm. The long tail
/// gives shards of any size and shape different maxima, where uniform values would all reach the
/// top.
constexpr float seeded_magnitude(uint32_t hash) {
  const auto uniform = static_cast<float>(static_cast<int32_t>(hash >> 2) + 1);
  const uint32_t tail = 0x51a00000 - (std::bit_cast<uint32_t>(uniform) >> 2);
  return std::bit_cast<float>(tail - ((hash & 3) << 23));
}

template <class E>
typename E::Word seeded_word(uint32_t hash, bool negative) {
  using Wide = typename E::Wide;
  const float magnitude = seeded_magnitude(hash);
  if constexpr (std::is_same_v<Wide, double>) {
    const Bits word = std::bit_cast<Bits>(static_cast<double>(magnitude)) | mix32(hash) >> 3;
    return word | Bits{negative} << 63;
  } else if constexpr (E::floating) {
    return E::store(
        std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) | uint32_t{negative} << 31));
  } else if constexpr (std::is_same_v<Wide, bool>) {
    return negative;
  } else if constexpr (std::is_same_v<Wide, uint8_t>) {
    return (hash & 0xfe) | uint32_t{negative};
  } else {
    const auto whole = sizeof(Wide) == 1 ? static_cast<int32_t>(hash % 127 + 1)
                                         : static_cast<int32_t>(magnitude * 65536);
    return E::store(negative ? -whole : whole);
  }
}

RANKCHECK_VECTORISED
void fill_seeded(DType dtype, uint64_t key, int64_t count, std::byte* bytes) noexcept {
  visit_dtype(dtype, [&]<class E>(E) {
    const auto low = static_cast<uint32_t>(key);
    const auto high = static_cast<uint32_t>(key >> 32);
    auto* out = words<E>(bytes);
    for (int64_t i = 0, end = count; i < end; ++i) {
      const auto index = static_cast<uint32_t>(i);
      out[i] = seeded_word<E>(mix32((index + low) * 0x9e3779b1 ^ high), ((index + low) & 1) != 0);
    }
  });
}

}  // namespace

Tensor seeded_tensor(DType dtype, const Shape& shape, uint64_t seed, uint64_t input,
                     uint64_t term) {
  Tensor tensor = Tensor::uninitialized(dtype, shape);
  fill_seeded(dtype, mix64(mix64(mix64(seed) + input) + term), tensor.numel(),
              tensor.mutable_data());
  return tensor;
}

}  // namespace rankcheck
