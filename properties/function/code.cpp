#include "properties/function/code.h"

#include "local_tensor/cast.h"
#include "local_tensor/scalar.h"
#include "properties/judge/pending_reduction.h"

namespace rankcheck {

Trial::Trial(Case given_case, Precision stand_in)
    : given(std::move(given_case)), precision(stand_in) {
  for (Input& input : given.inputs) {
    if (precision && is_floating(input.dtype) && !is_float8(input.dtype)) {
      input.dtype = *precision;
      for (Tensor& term : input.terms) term = cast(term, *precision);
    }
    whole.push_back(reduce_terms(input.terms, given.mesh, input.placements));
    local.push_back(LocalTensor::distribute(input.terms, given.mesh, input.placements));
  }
}

Tensor reduce_terms(std::span<const Tensor> terms, const Mesh& mesh, const Placements& placements) {
  const DType dtype = terms[0].dtype();
  const PendingReduction pending = PendingReduction::of(
      mesh, 0, placements, mesh_dims(placements, Placement::Kind::partial), dtype);
  Tensor reduced = pending.ideal(terms);
  if (!pending.has(ReduceOp::avg) || !has_nonfinite(reduced)) return reduced;
  std::vector<Tensor> wide;
  for (const Tensor& term : terms) wide.push_back(cast(term, DType::float64));
  const Tensor mean = cast(pending.ideal(wide), dtype);
  for (int64_t i = 0; i < reduced.numel(); ++i) {
    if (!is_finite(dtype, reduced.bits(i))) reduced.set_bits(i, mean.bits(i));
  }
  return reduced;
}

bool has_pending_sum(const Placements& placements) {
  return std::any_of(placements.begin(), placements.end(), [](const Placement& placement) {
    return placement.is_partial() &&
           (placement.op == ReduceOp::sum || placement.op == ReduceOp::avg);
  });
}

}  // namespace rankcheck
