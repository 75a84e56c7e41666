#include "properties/function/values.h"

#include <cmath>

#include "local_tensor/scalar.h"
#include "properties/function/code.h"
#include "properties/search/draw_values.h"

namespace rankcheck {
namespace {

Bits draw_integer(Random& random, DType dtype, ValueStyle style, bool summed) {
  if (dtype == DType::boolean) return random.below(2);
  if (style == ValueStyle::edges && random.chance(0.5)) {
    // The first integer that float32 lacks. The terms of a sum must not wrap around.
    const Bits odd = from_integer(dtype, size_bytes(dtype) > 1 ? (1 << 24) + 1 : 100);
    return summed ? odd : random.pick({odd, highest(dtype), lowest(dtype)});
  }
  const int64_t reach = style == ValueStyle::ties ? 1 : 6;
  return from_integer(dtype, random.between(dtype == DType::uint8 ? 0 : -reach, reach));
}

double draw_real(Random& random, ValueStyle style) {
  const auto whole = [&](int low, int high) {
    return static_cast<double>(random.between(low, high));
  };
  if (style == ValueStyle::fractions) return whole(1, 15) / 16;
  if (style == ValueStyle::ties) return whole(-1, 1);
  return whole(-16, 16) / 4;
}

/// Unequal terms whose reduction by `op` is the element, exactly if it is an ordinary one.
void split_element(Random& random, ReduceOp op, int64_t index, Bits element,
                   std::vector<Tensor>& terms) {
  const DType dtype = terms[0].dtype();
  const double value = to_double(dtype, element);
  const double low = to_double(dtype, lowest(dtype));
  const double high = to_double(dtype, highest(dtype));
  const bool sums = op == ReduceOp::sum || op == ReduceOp::avg;
  const auto count = static_cast<double>(terms.size());
  const size_t owner = random.below(terms.size());
  double rest = op == ReduceOp::avg ? value * count : value;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (i == owner) continue;
    const double step = static_cast<double>(random.below(17)) / 4;
    double term = sums ? step - 2 : op == ReduceOp::max ? value - step : value + step;
    if (sums && low == 0) term = std::min(step, rest);
    const bool fits =
        low <= term && term <= high && (is_floating(dtype) || std::abs(term) < 0x1p53);
    terms[i].set_bits(index, fits ? from_double(dtype, term) : element);
    rest -= terms[i].value(index);
  }
  terms[owner].set_bits(index, sums ? from_double(dtype, rest) : element);
}

void scatter_patterns(Random& random, std::vector<Tensor>& terms, double density,
                      std::initializer_list<double> patterns) {
  for (Tensor& term : terms) {
    for (int64_t i = 0; i < term.numel(); ++i) {
      if (random.chance(density))
        term.set_bits(i, from_double(term.dtype(), random.pick(patterns)));
    }
  }
}

/// Large floats go only where overflow cannot be put down to the order of a sum: all of one sign in
/// float16, whose range real data reaches, and among the terms of a maximum or minimum.
void add_float_edges(Random& random, Input& input, bool summed, double float16_size) {
  if (summed) return;
  if (input.terms.size() > 1) {
    const double high = to_double(input.dtype, highest(input.dtype));
    const double tiny = to_double(input.dtype, 1);
    scatter_patterns(random, input.terms, 0.4, {high, -high, tiny, -tiny, 100, -100, 12, -12});
  } else if (input.dtype == DType::float16) {
    const double unit = float16_size / 8;
    scatter_patterns(random, input.terms, 1, {5 * unit, 6 * unit, 7 * unit, 8 * unit});
  }
}

}  // namespace

void draw_values_like(Random& random, std::span<const Tensor> examples, ValueStyle style,
                      bool keep_integers, Case& drawn) {
  const bool summed = drawn.args.has("backward") ||
                      std::any_of(drawn.inputs.begin(), drawn.inputs.end(), [](const Input& input) {
                        return has_pending_sum(input.placements);
                      });
  // Numbers whose squares overflow, or whose sums do.
  const double float16_size = random.pick({512, 512, 57344});
  for (size_t index = 0; index < examples.size(); ++index) {
    const Tensor& example = examples[index];
    Input& input = drawn.inputs[index];
    const DType dtype = input.dtype;
    const MeshDims partial = mesh_dims(input.placements, Placement::Kind::partial);
    const ReduceOp op = partial.empty() ? ReduceOp::max : input.placements[partial[0]].op;
    const bool copied = example.numel() > 0 &&
                        (style == ValueStyle::example || (keep_integers && !is_floating(dtype)));
    input.terms.assign(input.term_count(drawn.mesh), Tensor::zeros(dtype, input.shape));
    for (int64_t i = 0; i < count_elements(input.shape); ++i) {
      const Bits element = copied               ? example.bits(i % example.numel())
                           : is_floating(dtype) ? from_double(dtype, draw_real(random, style))
                                                : draw_integer(random, dtype, style, summed);
      split_element(random, op, i, element, input.terms);
    }
    if (!is_floating(dtype)) continue;
    if (style == ValueStyle::special && (examples.size() == 1 || random.chance(0.7))) {
      plant_special_values(random, input.terms, Planting::exact);
    } else if (style == ValueStyle::nans) {
      scatter_patterns(random, input.terms, 0.25, {NAN});
    } else if (style == ValueStyle::packed) {
      scatter_patterns(random, input.terms, 0.4, {NAN, NAN, HUGE_VAL, -HUGE_VAL, -0.0, 0, 1, -1});
    } else if (style == ValueStyle::edges) {
      add_float_edges(random, input, summed, float16_size);
    }
  }
}

}  // namespace rankcheck
