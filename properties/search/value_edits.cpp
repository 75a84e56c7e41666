#include <cmath>

#include "local_tensor/scalar.h"
#include "properties/search/edits.h"
#include "properties/search/simplicity.h"

namespace rankcheck {
namespace {

/// The elements of all terms of an input, numbered as one sequence.
class InputValues {
 public:
  InputValues(Case& edited, size_t index)
      : input_(edited.inputs[index]), count_(count_elements(input_.shape)) {}

  Bits bits(int64_t at) const { return input_.terms[at / count_].bits(at % count_); }
  double value(int64_t at) const { return to_double(input_.dtype, bits(at)); }
  void set_bits(int64_t at, Bits bits) { input_.terms[at / count_].set_bits(at % count_, bits); }
  void set(int64_t at, double value) { set_bits(at, from_double(input_.dtype, value)); }

 private:
  Input& input_;
  int64_t count_;
};

/// Values on the way from `value` to a plain one: whole, with a shorter mantissa, nearer to 1.
std::vector<double> nearer_plain(double value) {
  std::vector<double> options(plain_values.begin(), plain_values.end());
  if (!std::isfinite(value) || value == 0) return options;
  const int exponent = std::ilogb(value);
  options.insert(options.end(),
                 {std::trunc(value), std::abs(value), std::ldexp(value, -exponent / 2),
                  std::ldexp(value, exponent > 0 ? -1 : 1)});
  for (const int kept_bits : {0, 1, 3, 7, 15}) {
    const double scaled = std::ldexp(value, kept_bits - exponent);
    options.insert(options.end(), {std::ldexp(std::trunc(scaled), exponent - kept_bits),
                                   std::ldexp(std::trunc(scaled) + std::copysign(1, value),
                                              exponent - kept_bits)});
  }
  return options;
}

void add_element_edits(const Input& input, size_t index, int64_t total, Edits& edits) {
  const int64_t count = count_elements(input.shape);
  for (int64_t at = 0; at < total; ++at) {
    const Tensor& term = input.terms[at / count];
    if (term.bits(at % count) == 0) continue;
    for (const double option : nearer_plain(term.value(at % count))) {
      edits.emplace_back([=](Case& edited) { InputValues(edited, index).set(at, option); });
    }
    if (at + 1 == total) continue;
    edits.emplace_back([=](Case& edited) {
      InputValues values(edited, index);
      const Bits first = values.bits(at);
      values.set_bits(at, values.bits(at + 1));
      values.set_bits(at + 1, first);
    });
  }
  // Two values often fail only as a pair, so that neither can move alone.
  if (total != 2) return;
  for (const double first : plain_values) {
    for (const double second : plain_values) {
      edits.emplace_back([=](Case& edited) {
        InputValues values(edited, index);
        values.set(0, first);
        values.set(1, second);
      });
    }
  }
}

}  // namespace

void write_out_seeds(Case& edited) {
  constexpr int64_t most_elements = int64_t{1} << 22;
  if (edited.total_elements() > most_elements) return;
  for (size_t index = 0; index < edited.inputs.size(); ++index) {
    edited.inputs[index].terms = edited.terms(index);
    edited.inputs[index].seed.reset();
  }
}

void add_value_edits(const Case& given, Edits& edits) {
  constexpr int64_t most_stretches = 32;
  if (given.total_elements() <= max_written_elements) edits.emplace_back(write_out_seeds);
  for (size_t index = 0; index < given.inputs.size(); ++index) {
    edits.emplace_back([=](Case& edited) {
      edited.inputs[index].terms.clear();
      edited.inputs[index].seed = 0;
    });
    const Input& input = given.inputs[index];
    if (input.seed) continue;
    const int64_t total = count_elements(input.shape) * std::ssize(input.terms);
    for (int64_t length = total; length > 1 && length * most_stretches >= total; length /= 2) {
      for (int64_t first = 0; first < total; first += length) {
        edits.emplace_back([=](Case& edited) {
          InputValues values(edited, index);
          for (int64_t at = first; at < std::min(first + length, total); ++at)
            values.set_bits(at, 0);
        });
      }
    }
    if (total <= max_written_elements) add_element_edits(input, index, total, edits);
  }
}

}  // namespace rankcheck
