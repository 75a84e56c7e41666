#include "properties/judge/reduced.h"

#include "local_tensor/cast.h"
#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

bool finite_at(const Tensor& tensor, int64_t index) {
  return is_finite(tensor.dtype(), tensor.bits(index));
}

void add_element(const ReducedShard& shard, Kind kind, int64_t index, const Tensor& expected,
                 std::string_view relation, Verdict& verdict) {
  if (!verdict.wants(kind, shard.site)) return;
  Finding found = element_finding(kind, shard.site, shard.rank, shard.layout, index,
                                  element_of(expected, index), element_of(shard.observed, index));
  found.message = fmt::format("on rank {}, element {} of {} is {}, {} {}", shard.rank,
                              to_string(*found.global_index), shard.site, to_string(*found.actual),
                              relation, to_string(*found.expected));
  found.table = shard.table(*found.global_index);
  verdict.add(std::move(found));
}

/// The first element that `selected` takes and that nothing explains. Explaining a wrong element
/// tries everything, so batches start small and grow only while they come out right.
std::optional<int64_t> first_wrong(const ReducedShard& shard,
                                   const std::function<bool(int64_t)>& selected) {
  constexpr size_t largest_batch = 4096;
  const Tensor& observed = shard.observed;
  size_t batch = 16;
  std::vector<int64_t> positions;
  for (int64_t i = next_difference(observed, shard.right, 0); i < observed.numel();) {
    if (!equivalent(observed.dtype(), observed.bits(i), shard.right.bits(i)) && selected(i)) {
      positions.push_back(i);
    }
    if (++i < observed.numel() && observed.bits(i) == shard.right.bits(i)) {
      i = next_difference(observed, shard.right, i);
    }
    if (positions.empty() || (positions.size() < batch && i < observed.numel())) continue;
    Unexplained elements = Unexplained::select(shard.terms, observed, std::exchange(positions, {}));
    shard.explain(elements);
    if (!elements.empty()) return elements.positions[0];
    batch = std::min(4 * batch, largest_batch);
  }
  return std::nullopt;
}

void add_notes(const ReducedShard& shard, Verdict& verdict) {
  const Tensor& observed = shard.observed;
  const DType dtype = observed.dtype();
  for (int64_t i = next_difference(observed, shard.ideal, 0); i < observed.numel(); ++i) {
    const Bits bits = observed.bits(i);
    const Bits ideal = shard.ideal.bits(i);
    if (same_value(dtype, bits, ideal)) continue;
    const bool finite = is_finite(dtype, bits) && is_finite(dtype, ideal);
    const Kind kind = equivalent(dtype, bits, ideal) ? Kind::signed_zero
                      : finite                       ? shard.finite_note
                                                     : shard.nonfinite_note;
    add_element(shard, kind, i, shard.ideal, "where the ideal profile gives", verdict);
  }
  if (!shard.averages || !has_nonfinite(observed)) return;
  for (int64_t i = 0; i < observed.numel() && verdict.wants(Kind::backend_dependent, shard.site);
       ++i) {
    if (finite_at(observed, i) || !all_finite(shard.terms, i)) continue;
    add_element(shard, Kind::backend_dependent, i, shard.ideal,
                "an overflow that the exact mean does not have; the ideal profile gives", verdict);
  }
}

}  // namespace

bool all_finite(std::span<const Tensor> terms, int64_t index) {
  return std::all_of(terms.begin(), terms.end(),
                     [&](const Tensor& term) { return finite_at(term, index); });
}

void check_reduced(const ReducedShard& shard, Verdict& verdict) {
  if (!verdict.wants(Kind::nonfinite)) return;
  const auto nonfinite = [&](int64_t i) {
    return !finite_at(shard.observed, i) || !finite_at(shard.right, i) ||
           !all_finite(shard.terms, i);
  };
  std::optional<int64_t> wrong;
  if (!verdict.finding) wrong = first_wrong(shard, [](int64_t) { return true; });
  if (!verdict.finding && !wrong) return add_notes(shard, verdict);
  if (has_nonfinite(shard.observed) || has_nonfinite(shard.right) ||
      std::any_of(shard.terms.begin(), shard.terms.end(), has_nonfinite)) {
    if (const std::optional<int64_t> worse = first_wrong(shard, nonfinite)) wrong = worse;
  }
  if (!wrong) return;
  add_element(shard, nonfinite(*wrong) ? Kind::nonfinite : Kind::wrong_value, *wrong, shard.right,
              "but should be", verdict);
}

}  // namespace rankcheck
