#include "properties/judge/unexplained.h"

#include "local_tensor/element.h"
#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

Tensor elements_at(const Tensor& tensor, const std::vector<int64_t>& positions) {
  const int64_t count = std::ssize(positions);
  if (count == 0) return tensor.view(0, {0});
  if (positions.back() - positions.front() + 1 == count) return tensor.view(positions[0], {count});
  Tensor picked = Tensor::uninitialized(tensor.dtype(), {count});
  visit_dtype(tensor.dtype(), [&]<class E>(E) {
    const auto* from = words<E>(tensor.data());
    auto* to = words<E>(picked.mutable_data());
    for (const int64_t position : positions) *to++ = from[position];
  });
  return picked;
}

}  // namespace

bool equivalent(DType dtype, Bits a, Bits b) {
  if (a == b) return true;
  if (!is_floating(dtype)) return false;
  const double left = to_double(dtype, a);
  const double right = to_double(dtype, b);
  return left == right || (left != left && right != right);
}

Unexplained Unexplained::select(std::span<const Tensor> terms, const Tensor& observed,
                                std::vector<int64_t> positions) {
  Unexplained selected{std::move(positions)};
  selected.observed = elements_at(observed, selected.positions);
  if (selected.empty()) return selected;
  selected.terms.reserve(terms.size());
  for (const Tensor& term : terms) selected.terms.push_back(elements_at(term, selected.positions));
  return selected;
}

void Unexplained::discard(const std::function<bool(int64_t)>& explained) {
  std::vector<int64_t> kept;
  for (int64_t index = 0; index < size(); ++index) {
    if (!explained(index)) kept.push_back(index);
  }
  if (kept.size() == positions.size()) return;
  Unexplained rest = select(terms, observed, std::move(kept));
  for (int64_t& position : rest.positions) position = positions[position];
  *this = std::move(rest);
}

void Unexplained::discard_matching(const Tensor& candidate) {
  if (candidate.flatten() == observed) {
    *this = select({}, observed, {});
    return;
  }
  discard(
      [&](int64_t i) { return equivalent(observed.dtype(), observed.bits(i), candidate.bits(i)); });
}

}  // namespace rankcheck
