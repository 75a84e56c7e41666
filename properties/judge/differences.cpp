#include "properties/judge/differences.h"

#include "local_tensor/element.h"

namespace rankcheck {

bool equivalent(DType dtype, Bits a, Bits b) { return BitClasses<Bits>(dtype).equivalent(a, b); }

bool holds_equivalent(const Tensor& tensor, Bits bits) {
  const auto search = [&](auto classes, const auto* x) {
    return std::any_of(x, x + tensor.numel(), [=](auto y) { return classes.equivalent(y, bits); });
  };
  return visit_words(tensor.dtype(), search, tensor.data());
}

int64_t next_difference(const Tensor& a, const Tensor& b, int64_t first) {
  constexpr int64_t block = 512;
  if (a.data() == b.data()) return a.numel();
  const int64_t width = size_bytes(a.dtype());
  for (; first < a.numel(); first += block) {
    const int64_t bytes = std::min(block, a.numel() - first) * width;
    const std::byte* start = a.data(first);
    if (std::memcmp(start, b.data(first), bytes) == 0) continue;
    return first + (std::mismatch(start, start + bytes, b.data(first)).first - start) / width;
  }
  return a.numel();
}

int64_t first_difference(const Tensor& a, const Tensor& b, Difference difference) {
  const int64_t first = next_difference(a, b, 0);
  const bool wants_zeros = difference == Difference::zero_sign;
  const bool wants_nonfinite = difference == Difference::nonfinite;
  const auto search = [&](auto classes, const auto* x, const auto* y) {
    return find_index(a.numel() - first, [=](int64_t i) {
      const bool y_nonfinite = classes.is_nonfinite(y[i]);
      const bool nonfinite = classes.is_nonfinite(x[i]) | y_nonfinite;
      const bool alike = classes.equivalent(x[i], y[i]);
      return (x[i] != y[i]) & (alike == wants_zeros) & (nonfinite == wants_nonfinite);
    });
  };
  return first + visit_words(a.dtype(), search, a.data(first), b.data(first));
}

int64_t next_unlike_both(const Tensor& a, const Tensor& b, const Tensor& c, int64_t first) {
  first = next_difference(a, c, first);
  const auto search = [&](auto classes, const auto* x, const auto* y, const auto* z) {
    return find_index(a.numel() - first, [=](int64_t i) {
      const bool like_z = classes.equivalent(x[i], z[i]);
      return !(classes.equivalent(x[i], y[i]) | like_z);
    });
  };
  return first + visit_words(a.dtype(), search, a.data(first), b.data(first), c.data(first));
}

void erase_equivalent(const Tensor& a, const Tensor& b, std::vector<int64_t>& positions) {
  const auto erase = [&](auto classes, const auto* x, const auto* y) {
    std::erase_if(positions, [=](int64_t i) { return classes.equivalent(x[i], y[i]); });
  };
  visit_words(a.dtype(), erase, a.data(), b.data());
}

}  // namespace rankcheck
