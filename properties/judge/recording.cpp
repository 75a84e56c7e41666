#include "properties/judge/recording.h"

#include "local_tensor/scalar.h"
#include "properties/judge/compare.h"

namespace rankcheck {

void compare_recording(const Property& property, const Case& given,
                       const std::vector<Output>& outputs, const Outcome& outcome,
                       Verdict& verdict) {
  const bool computed_float64 = std::ranges::any_of(outcome.trace, [](const TraceEntry& entry) {
    return reduces(entry.collective) && entry.dtype == DType::float64 &&
           !selects(entry.reduction.op);
  });
  for (int rank = 0; rank < given.mesh.world_size(); ++rank) {
    const Tensor& recorded = given.outputs[rank];
    const Tensor simulated = property.recorded(outputs[rank]);
    Finding found{Kind::backend_mismatch, "outputs", {}, rank};
    if (simulated.dtype() != recorded.dtype() || simulated.numel() != recorded.numel()) {
      found.message = fmt::format("rank {} gives {} elements of {}, but the recording has {} of {}",
                                  rank, simulated.numel(), name(simulated.dtype()),
                                  recorded.numel(), name(recorded.dtype()));
      return verdict.add(std::move(found));
    }
    const auto any_nan_at = [&](int64_t index) {
      if (computed_float64 && recorded.dtype() == DType::float64)
        return is_nan(DType::float64, recorded.bits(index));
      return !given.any_nan_outputs.empty() &&
             std::binary_search(given.any_nan_outputs[rank].begin(),
                                given.any_nan_outputs[rank].end(), index);
    };
    for (int64_t i = -1; (i = next_difference(simulated, recorded, i + 1)) < recorded.numel();) {
      if (any_nan_at(i) && is_nan(simulated.dtype(), simulated.bits(i))) continue;
      found.local_index = Shape{i};
      found.expected = element_of(recorded, i);
      found.actual = element_of(simulated, i);
      found.message = fmt::format(
          "element {} of rank {} is {} under profile {}, but the recording has {}", i, rank,
          to_string(*found.actual), name(given.profile.base), to_string(*found.expected));
      return verdict.add(std::move(found));
    }
  }
}

}  // namespace rankcheck
