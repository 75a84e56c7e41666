#include "properties/function/extremum_rule.h"

#include <cmath>
#include <numeric>

#include "local_tensor/errors.h"

namespace rankcheck {

Tensor all_values(DType dtype) {
  if (size_bytes(dtype) != 2) throw BadInput("{} is no 16-bit dtype", name(dtype));
  std::vector<Bits> bits(1 << 16);
  std::iota(bits.begin(), bits.end(), 0);
  return Tensor::from_bits(dtype, {std::ssize(bits)}, bits);
}

// The rule says that f keeps the order in which values win. So it is enough to go through the
// arguments from the weakest, and to compare each result with the strongest one before it.
Counterexamples refute_extremum_rule(DType dtype, const Tensor& table, ReduceOp before,
                                     ReduceOp after) {
  const std::vector<double> arguments = all_values(dtype).values();
  const std::vector<double> results = table.values();
  if (results.size() != arguments.size()) throw BadInput("the table needs a result per value");
  const auto loses = [](ReduceOp op, double a, double b) {
    return !std::isnan(a) && (std::isnan(b) || (op == ReduceOp::max ? a < b : a > b));
  };
  std::vector<Bits> order(arguments.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Bits a, Bits b) { return loses(before, arguments[a], arguments[b]); });

  Counterexamples found;
  double largest_gap = 0;
  std::optional<Bits> strongest;
  std::optional<Bits> strongest_finite;
  const auto is_finite_at = [&](Bits at) {
    return std::isfinite(arguments[at]) && std::isfinite(results[at]);
  };
  for (const Bits next : order) {
    const auto outranks = [&](std::optional<Bits> earlier) {
      return earlier && loses(after, results[next], results[*earlier]);
    };
    if (!outranks(strongest)) {
      strongest = next;
    } else if (!found.nonfinite && !(is_finite_at(*strongest) && is_finite_at(next))) {
      found.nonfinite = {*strongest, next};
    }
    if (!is_finite_at(next)) continue;
    if (!outranks(strongest_finite)) {
      strongest_finite = next;
    } else if (const double gap = std::abs(results[next] - results[*strongest_finite]);
               gap > largest_gap) {
      largest_gap = gap;
      found.finite = {*strongest_finite, next};
    }
  }
  return found;
}

}  // namespace rankcheck
