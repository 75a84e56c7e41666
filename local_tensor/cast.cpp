#include "local_tensor/cast.h"

#include "local_tensor/element.h"

namespace rankcheck {
namespace {

template <class Wide>
void load_as(DType dtype, const std::byte* from, int64_t count, Wide* to) {
  visit_dtype(dtype, [=]<class E>(E) {
    if constexpr (!E::floating || std::is_floating_point_v<Wide>) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number.
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Wide>(E::load(words<E>(from)[i]));
    }
  });
}

template <class Wide>
void store_from(DType dtype, const Wide* from, int64_t count, std::byte* to, Overflow overflow) {
  visit_dtype(dtype, [&]<class E>(E) {
    if constexpr (E::floating && std::is_floating_point_v<Wide>) {
      const auto store = [&]<Overflow Mode>() {
        map_narrowing(
            words<E>(to), count, [](Wide value) { return E::round(value, Mode); }, from);
      };
      overflow == Overflow::saturate ? store.template operator()<Overflow::saturate>()
                                     : store.template operator()<Overflow::nonfinite>();
    } else if constexpr (!E::floating && std::is_same_v<Wide, double>) {
      std::transform(from, from + count, words<E>(to), [](double x) { return E::truncate(x); });
    } else if constexpr (!E::floating && std::is_same_v<Wide, int64_t>) {
      std::transform(from, from + count, words<E>(to), [](int64_t x) { return E::store(x); });
    }
  });
}

}  // namespace

RANKCHECK_VECTORISED
void load_elements(DType dtype, const std::byte* from, int64_t count, float* to) noexcept {
  load_as(dtype, from, count, to);
}

RANKCHECK_VECTORISED
void load_elements(DType dtype, const std::byte* from, int64_t count, double* to) noexcept {
  load_as(dtype, from, count, to);
}

RANKCHECK_VECTORISED
void load_elements(DType dtype, const std::byte* from, int64_t count, int64_t* to) noexcept {
  load_as(dtype, from, count, to);
}

RANKCHECK_VECTORISED
void store_elements(DType dtype, const int64_t* from, int64_t count, std::byte* to,
                    Overflow overflow) noexcept {
  store_from(dtype, from, count, to, overflow);
}

RANKCHECK_VECTORISED
void store_elements(DType dtype, const float* from, int64_t count, std::byte* to,
                    Overflow overflow) noexcept {
  store_from(dtype, from, count, to, overflow);
}

RANKCHECK_VECTORISED
void store_elements(DType dtype, const double* from, int64_t count, std::byte* to,
                    Overflow overflow) noexcept {
  store_from(dtype, from, count, to, overflow);
}

Tensor cast(const Tensor& tensor, DType dtype, std::optional<Overflow> overflow) {
  if (dtype == tensor.dtype() && !overflow) return tensor;
  if (is_floating(dtype)) {
    return map_elements(tensor, dtype, overflow.value_or(float_format(dtype).overflow),
                        std::identity());
  }
  return is_floating(tensor.dtype()) ? map_elements_as<double>(tensor, dtype, {}, std::identity())
                                     : map_elements_as<int64_t>(tensor, dtype, {}, std::identity());
}

RANKCHECK_VECTORISED
bool has_nonfinite(const Tensor& tensor) noexcept {
  const int64_t count = tensor.numel();
  const auto search = [&](auto classes, const auto* words) {
    return find_index(count, [&](int64_t i) { return classes.is_nonfinite(words[i]); }) < count;
  };
  return is_floating(tensor.dtype()) && visit_words(tensor.dtype(), search, tensor.data());
}

}  // namespace rankcheck
