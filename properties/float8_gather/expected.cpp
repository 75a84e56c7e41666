#include "properties/float8_gather/expected.h"

#include <cmath>

#include "local_tensor/cast.h"
#include "local_tensor/element.h"
#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

/// Compares bits, in which NaN is above every number, so that the loop vectorises.
template <class Wide>
Wide largest_magnitude(const Wide* values, int64_t count, Wide so_far) {
  using Word = std::make_signed_t<typename WideFormat<Wide>::Word>;
  auto largest = std::bit_cast<Word>(so_far);
  for (int64_t i = 0; i < count; ++i)
    largest = std::max(largest, std::bit_cast<Word>(std::abs(values[i])));
  return std::bit_cast<Wide>(largest);
}

/// Consecutive rows that share their tiles, each `tile_columns` wide but for the last.
struct Band {
  int64_t first;
  int64_t rows;
  int64_t columns;
  int64_t tile_columns;

  /// Loads the band piece by piece, and calls `visit(values, count, tile)` for each part of a piece
  /// that lies in one tile, then `done(values, count, position)` for the piece.
  template <class Wide, class Visit, class Done>
  void scan(const Tensor& weight, Visit visit, Done done) const {
    std::array<Wide, staging_elements> values;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t start = 0; start < columns; start += staging_elements) {
        const int64_t count = std::min(staging_elements, columns - start);
        const int64_t position = first + row * columns + start;
        load_elements(weight.dtype(), weight.data(position), count, values.data());
        for (int64_t at = 0, tile = start / tile_columns; at < count; ++tile) {
          const int64_t stop = std::min(count, (tile + 1) * tile_columns - start);
          visit(&values[at], stop - at, tile);
          at = stop;
        }
        done(values.data(), count, position);
      }
    }
  }
};

template <class Wide>
void find_band_maxima(const Tensor& weight, const Band& band, double* maxima) {
  band.scan<Wide>(
      weight,
      [&](const Wide* values, int64_t count, int64_t tile) {
        maxima[tile] = largest_magnitude(values, count, static_cast<Wide>(maxima[tile]));
      },
      [](const Wide*, int64_t, int64_t) {});
}

RANKCHECK_VECTORISED
void measure_band(const Tensor& weight, const Band& band, double* maxima) noexcept {
  weight.dtype() == DType::float64 ? find_band_maxima<double>(weight, band, maxima)
                                   : find_band_maxima<float>(weight, band, maxima);
}

RANKCHECK_VECTORISED
void round_band(const Tensor& weight, const Band& band, const float* multipliers, DType dtype,
                std::byte* data) noexcept {
  band.scan<float>(
      weight,
      [&](float* values, int64_t count, int64_t tile) {
        const float multiplier = multipliers[tile];
        for (int64_t i = 0; i < count; ++i) values[i] *= multiplier;
      },
      [&](const float* values, int64_t count, int64_t position) {
        store_elements(dtype, values, count, data + position, Overflow::saturate);
      });
}

/// The scale as it is stored, and what it multiplies the tile by.
std::pair<Bits, float> expected_scale(double amax, double limit, Scaling scaling) {
  if (scaling != Scaling::mx) {
    const auto scale = static_cast<float>(limit / (amax < 1e-12 ? 1e-12 : amax));
    return {from_double(DType::float32, scale), scale};
  }
  const auto single = static_cast<float>(amax);
  if (!std::isfinite(single)) return {255, std::nanf("")};
  const int exponent = single == 0 ? -127 : std::max(std::ilogb(single) - std::ilogb(limit), -127);
  return {exponent + 127, std::ldexp(1.0F, -exponent)};
}

int64_t expected_tile_length(const Recipe& recipe, int64_t length, size_t dims_after) {
  const int64_t whole = std::max<int64_t>(length, 1);
  if (recipe.scaling == Scaling::tensorwise) return whole;
  if (dims_after == 0)
    return recipe.scaling == Scaling::rowwise ? whole : std::min(whole, recipe.block_columns);
  const bool blocked = dims_after == 1 && recipe.scaling == Scaling::blockwise;
  return blocked ? std::min(whole, recipe.block_rows) : 1;
}

}  // namespace

ExpectedQuantized expect_quantized(const Tensor& weight, const Recipe& recipe) {
  const Shape& shape = weight.shape();
  const size_t ndim = shape.size();
  Shape tile(ndim);
  Shape grid(ndim);
  for (size_t dim = 0; dim < ndim; ++dim) {
    tile[dim] = expected_tile_length(recipe, shape[dim], ndim - 1 - dim);
    grid[dim] = ceil_divide(shape[dim], tile[dim]);
  }
  const DType scale_dtype = recipe.scaling == Scaling::mx ? DType::uint8 : DType::float32;
  ExpectedQuantized expected{
      {Tensor::uninitialized(recipe.dtype, shape), Tensor::uninitialized(scale_dtype, grid)}, tile};
  if (weight.numel() == 0) return expected;

  const bool single = expected.scales.numel() == 1;
  const bool has_rows = !single && ndim > 1;
  const int64_t rows = has_rows ? shape[ndim - 2] : 1;
  const int64_t tile_rows = has_rows ? tile[ndim - 2] : 1;
  Band band{0, 0, single ? weight.numel() : shape.back(), single ? weight.numel() : tile.back()};
  const double limit = to_double(recipe.dtype, highest(recipe.dtype));
  SmallVector<double, 16> maxima;
  SmallVector<float, 16> multipliers(single ? 1 : grid.back());
  for (; band.first < weight.numel(); band.first += band.rows * band.columns) {
    band.rows = std::min(tile_rows, rows - band.first / band.columns % rows);
    maxima.assign(multipliers.size(), 0);
    measure_band(weight, band, maxima.data());
    for (size_t i = 0; i < maxima.size(); ++i) {
      const auto [stored, multiplier] = expected_scale(maxima[i], limit, recipe.scaling);
      expected.scales.set_bits(std::ssize(expected.nonfinite), stored);
      expected.nonfinite.push_back(!std::isfinite(maxima[i]));
      multipliers[i] = multiplier;
    }
    round_band(weight, band, multipliers.data(), recipe.dtype, expected.data.mutable_data());
  }
  return expected;
}

}  // namespace rankcheck
