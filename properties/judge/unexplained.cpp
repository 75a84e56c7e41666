#include "properties/judge/unexplained.h"

#include <numeric>

#include "local_tensor/element.h"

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

Unexplained Unexplained::select(std::span<const Tensor> terms, const Tensor& observed,
                                std::vector<int64_t> positions) {
  Unexplained selected{std::move(positions)};
  selected.observed = elements_at(observed, selected.positions);
  if (selected.empty()) return selected;
  selected.terms.reserve(terms.size());
  for (const Tensor& term : terms) selected.terms.push_back(elements_at(term, selected.positions));
  return selected;
}

std::vector<int64_t> Unexplained::indices() const {
  std::vector<int64_t> all(positions.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

void Unexplained::keep(std::vector<int64_t> kept) {
  if (kept.size() == positions.size()) return;
  Unexplained rest = select(terms, observed, std::move(kept));
  for (int64_t& position : rest.positions) position = positions[position];
  *this = std::move(rest);
}

void Unexplained::discard(const std::function<bool(int64_t)>& explained) {
  std::vector<int64_t> kept = indices();
  std::erase_if(kept, std::cref(explained));
  keep(std::move(kept));
}

void Unexplained::discard_matching(const Tensor& candidate) {
  std::vector<int64_t> kept = indices();
  erase_equivalent(observed, candidate, kept);
  keep(std::move(kept));
}

}  // namespace rankcheck
