#include "properties/function/excuses.h"

#include <cmath>
#include <numeric>

#include "local_tensor/cast.h"
#include "local_tensor/scalar.h"
#include "properties/judge/differences.h"
#include "properties/search/random.h"

namespace rankcheck {
namespace {

/// The square root of a floating dtype's epsilon.
double half_the_digits(DType dtype) { return std::exp2(-0.5 * float_format(dtype).mantissa_bits); }

/// What a few operations in `dtype` may lose of values up to `magnitude`. The cap keeps a huge
/// element, such as a mask's, from excusing ordinary ones.
double last_places(DType dtype, double magnitude) {
  constexpr double cap = 65536;
  return std::ldexp(std::min(magnitude, cap), 4 - float_format(dtype).mantissa_bits);
}

double largest_finite(const Tensor& tensor) {
  double largest = 0;
  for (const double value : tensor.values()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

bool has_infinity(const Input& input) {
  return std::any_of(input.terms.begin(), input.terms.end(), [](const Tensor& term) {
    const std::vector<double> values = term.values();
    return std::any_of(values.begin(), values.end(),
                       [](double value) { return std::isinf(value); });
  });
}

Tensor permuted_along(const Tensor& tensor, size_t dim, const std::vector<int64_t>& order) {
  const int64_t inner = count_elements(tensor.shape(), dim + 1, tensor.shape().size());
  Tensor result = tensor;
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    const int64_t along = i / inner % std::ssize(order);
    result.set_bits(i, tensor.bits(i + (order[along] - along) * inner));
  }
  return result;
}

/// Shuffles one dim of one input, and in the same way some other dims of that length.
Case with_reordered_inputs(Case given, Random& random) {
  const Shape lead = given.inputs[random.below(given.inputs.size())].shape;
  if (lead.empty()) return given;
  std::vector<int64_t> order(lead[random.below(lead.size())]);
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[random.below(i)]);
  for (Input& input : given.inputs) {
    for (size_t dim = 0; dim < input.shape.size(); ++dim) {
      if (input.shape[dim] != std::ssize(order) || random.chance(0.25)) continue;
      for (Tensor& term : input.terms) term = permuted_along(term, dim, order);
    }
  }
  return given;
}

/// An infinite factor reaches every term along some mesh dim, and makes NaN of one that is zero.
/// Any other NaN was made by its rank alone.
bool holds_an_expansion(const PairedResult& pair, int64_t index) {
  const Mesh& mesh = pair.held.mesh;
  const MeshDims dims = mesh_dims(pair.held.placements, Placement::Kind::partial);
  const auto value_on = [&](int rank) {
    return pair.terms[mesh.coordinate(rank, dims)].value(index);
  };
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    const auto none_finite_along = [&](int dim) {
      for (int at = 0; at < mesh.size(dim); ++at) {
        if (std::isfinite(value_on(mesh.move(rank, {dim}, at)))) return false;
      }
      return mesh.size(dim) > 1;
    };
    if (std::isnan(value_on(rank)) && std::ranges::none_of(dims, none_finite_along)) return false;
  }
  return true;
}

Case with_equal_terms(const Trial& trial) {
  Case given = trial.given;
  for (size_t index = 0; index < given.inputs.size(); ++index) {
    Input& input = given.inputs[index];
    if (!has_pending_sum(input.placements) || !is_floating(input.dtype)) continue;
    const bool averages = std::count(input.placements.begin(), input.placements.end(),
                                     Placement::partial(ReduceOp::avg)) > 0;
    const auto parts = static_cast<float>(averages ? 1 : input.terms.size());
    input.terms.assign(input.terms.size(),
                       map_elements(trial.whole[index], [&](auto value) { return value / parts; }));
  }
  return given;
}

}  // namespace

bool Excuses::Rerun::agrees(int64_t index, DType dtype) const {
  return gap(index) <= (is_floating(dtype) ? half_the_digits(dtype) * scale : 0);
}

bool Excuses::Rerun::shrank_from(int64_t index, double narrow_gap) const {
  const double wide_gap = gap(index);
  if (wide_gap <= narrow_gap * half_the_digits(DType::float64) / half_the_digits(DType::float32))
    return true;
  // A sum may absorb a tiny term in any precision.
  return wide_gap <= last_places(DType::float64, largest);
}

double Excuses::Rerun::gap(int64_t index) const {
  if (equivalent(plain.dtype(), plain.bits(index), actual.bits(index))) return 0;
  const double difference = std::abs(plain.value(index) - actual.value(index));
  return is_floating(plain.dtype()) && std::isfinite(difference) ? difference : HUGE_VAL;
}

Trial Excuses::trial_for(Way way) const {
  switch (way) {
    case Way::in_float64: return {trial_.given, DType::float64};
    case Way::in_float32: return {trial_.given, DType::float32};
    case Way::with_equal_terms: return with_equal_terms(trial_);
    case Way::afresh: break;
  }
  return trial_;
}

const Excuses::Rerun* Excuses::rerun(Way way, size_t result) {
  const auto [place, is_new] = reruns_.try_emplace(way);
  std::vector<Rerun>& reruns = place->second;
  if (!is_new) return reruns.empty() ? nullptr : &reruns[result];
  const Trial again = trial_for(way);
  const PlainRun plain = code_.plain(again);
  const auto same_shape = [](const NamedResult& a, const PairedResult& b) {
    return a.shape == b.plain.shape;
  };
  if (!std::equal(plain.results.begin(), plain.results.end(), results_.begin(), results_.end(),
                  same_shape)) {
    return nullptr;
  }
  const ShardedRun run = way == Way::afresh ? code_.afresh(again) : code_.sharded(again);
  Verdict ignored;
  const auto pairs =
      run.stopped ? std::nullopt : pair_results(again.given.mesh, plain, run, ignored);
  if (!pairs) return nullptr;
  double input_scale = 0;
  for (const Tensor& input : again.whole) {
    if (is_floating(input.dtype())) input_scale = std::max(input_scale, largest_finite(input));
  }
  for (const PairedResult& pair : *pairs) {
    const double largest = largest_finite(pair.plain.tensor);
    reruns.push_back({pair.plain.tensor, pair.actual, largest, std::max(input_scale, largest)});
  }
  return &reruns[result];
}

bool Excuses::is_rounding(size_t result, int64_t index) {
  const Tensor& plain = results_[result].plain.tensor;
  const double gap = std::abs(plain.value(index) - results_[result].actual.value(index));
  const Rerun* wide = rerun(Way::in_float64, result);
  if (wide == nullptr) {
    // With one precision only, the line lies half-way between its last digit and its first.
    return is_floating(plain.dtype()) &&
           gap <= half_the_digits(plain.dtype()) * std::abs(plain.value(index));
  }
  if (wide->shrank_from(index, gap)) {
    // A result that cancels is small beside the rounding of its inputs.
    const bool slight = is_floating(plain.dtype()) &&
                        gap <= std::max(half_the_digits(plain.dtype()) * wide->largest,
                                        last_places(DType::float32, wide->scale));
    return slight || float64_is_a_witness(result, index);
  }
  // The code may have worked in float64 all along, which only a narrower run can show.
  if (!wide->agrees(index, DType::float64)) return false;
  const Rerun* narrow = rerun(Way::in_float32, result);
  return narrow == nullptr || narrow->gap(index) == 0 ||
         wide->shrank_from(index, narrow->gap(index));
}

bool Excuses::float64_is_a_witness(size_t result, int64_t index) {
  return !comes_from_cache(result, index) && !depends_on_dtype();
}

/// A stale plan is gone in float64 just as rounding is, since each dtype has plans of its own.
bool Excuses::comes_from_cache(size_t result, int64_t index) {
  if (!code_.afresh || trial_.given.inputs.empty()) return false;
  const Rerun* fresh = rerun(Way::afresh, result);
  return fresh != nullptr && fresh->gap(index) == 0;
}

/// A fault in a branch for one dtype is gone in float64 too.
bool Excuses::depends_on_dtype() {
  if (!depends_on_dtype_) {
    depends_on_dtype_ =
        code_.places && code_.places(trial_) != code_.places({trial_.given, DType::float64});
  }
  return *depends_on_dtype_;
}

/// (2 - 1) * inf is inf, and 2 * inf - 1 * inf is NaN. Terms of one sign have no such trouble.
bool Excuses::is_expansion(size_t result, int64_t index) {
  const PairedResult& pair = results_[result];
  if (std::isinf(pair.plain.tensor.value(index)) && has_pending_sum(pair.held.placements) &&
      holds_an_expansion(pair, index)) {
    return true;
  }
  const std::vector<Input>& inputs = trial_.given.inputs;
  if (std::none_of(inputs.begin(), inputs.end(),
                   [](const Input& input) { return has_pending_sum(input.placements); })) {
    return false;
  }
  const Rerun* equal = rerun(Way::with_equal_terms, result);
  return equal != nullptr && equal->agrees(index, pair.actual.dtype());
}

bool Excuses::plain_gives_it_reordered(size_t result, int64_t index) {
  constexpr int orders = 48;
  if (!reordered_) {
    reordered_.emplace();
    Random random(0);
    Case given = trial_.given;
    for (int order = 0; order < orders && !given.inputs.empty(); ++order) {
      given = with_reordered_inputs(order % 2 == 0 ? trial_.given : given, random);
      reordered_->emplace_back(code_.plain(given), code_.plain({given, DType::float64}));
    }
  }
  const Tensor& actual = results_[result].actual;
  const double right = rerun(Way::in_float64, result)->plain.value(index);
  const auto holds = [&](const PlainRun& run) {
    return run.results.size() == results_.size() && run.results[result].shape == actual.shape();
  };
  return std::any_of(reordered_->begin(), reordered_->end(), [&](const auto& runs) {
    const auto& [narrow, wide] = runs;
    // An order that changes the float64 result is another computation.
    return holds(narrow) && holds(wide) &&
           !std::isfinite(narrow.results[result].tensor.value(index)) &&
           std::abs(wide.results[result].tensor.value(index) - right) <=
               half_the_digits(DType::float64) * std::abs(right);
  });
}

std::optional<Kind> Excuses::of(size_t result, int64_t index) {
  const PairedResult& pair = results_[result];
  if (pair.plain.site() == code_.exact_site) return std::nullopt;
  const std::vector<Input>& inputs = trial_.given.inputs;
  const auto any_input = [&](auto test) { return std::any_of(inputs.begin(), inputs.end(), test); };
  const double plain = pair.plain.tensor.value(index);
  const double actual = pair.actual.value(index);
  if (std::isfinite(plain) && std::isfinite(actual)) {
    const bool exact = !is_floating(pair.actual.dtype()) && !inputs.empty() &&
                       !any_input([](const Input& input) { return is_floating(input.dtype); });
    if (exact) return std::nullopt;
    if (is_rounding(result, index)) return Kind::rounding;
    // The NaN of an expansion may have gone into a comparison.
    const bool expands =
        inputs.size() > 1 && any_input(has_infinity) && is_expansion(result, index);
    return expands ? std::optional(Kind::order_dependent) : std::nullopt;
  }
  if (std::isnan(actual) && (std::isinf(plain) || any_input(has_infinity)) &&
      is_expansion(result, index)) {
    return Kind::order_dependent;
  }
  const Rerun* wide = rerun(Way::in_float64, result);
  if (wide == nullptr || !wide->agrees(index, DType::float64)) return std::nullopt;
  // If float64 gives a NaN or Inf to both, it depends on which kernel runs: one multiplies a NaN by
  // padding that another skips. Else something overflowed on the way, and if the plain call did
  // too, the ranks are no worse.
  const bool explained = !std::isfinite(wide->plain.value(index)) || !std::isfinite(plain) ||
                         plain_gives_it_reordered(result, index);
  if (explained && float64_is_a_witness(result, index)) return Kind::order_dependent;
  return std::nullopt;
}

}  // namespace rankcheck
