#include "properties/search/simplicity.h"

#include <cmath>
#include <numeric>

#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

using Key = std::vector<double>;

/// Past the plain values: fewer significant bits, then an exponent nearer 0, then positive.
double value_cost(double value) {
  for (size_t i = 0; i < plain_values.size(); ++i) {
    if (same_value(DType::float64, std::bit_cast<Bits>(value),
                   std::bit_cast<Bits>(plain_values[i]))) {
      return static_cast<double>(i);
    }
  }
  if (value == 0) return plain_values.size();
  const Bits mantissa = std::bit_cast<Bits>(value) | Bits{1} << 52;
  return 8192.0 * (53 - std::countr_zero(mantissa)) + 2 * std::abs(std::ilogb(value)) +
         (value < 0 ? 1 : 0);
}

void append_placements(Key& key, const Placements& placements) {
  for (const Placement& placement : placements) {
    key.insert(key.end(),
               {static_cast<double>(placement.kind), static_cast<double>(placement.split_factor),
                static_cast<double>(placement.dim), static_cast<double>(placement.op)});
  }
}

int64_t count_strided(const Placements& placements) {
  return std::count_if(placements.begin(), placements.end(),
                       [](const Placement& placement) { return placement.split_factor > 1; });
}

double arg_cost(const ArgSpec& spec, const Args& args) {
  if (!args.has(spec.name) || spec.type == ArgSpec::Type::placements) return 0;
  if (spec.type == ArgSpec::Type::number) return 1 + value_cost(*args.number(spec.name));
  if (spec.type == ArgSpec::Type::choice) return 1 + args.choice<double>(spec.name, spec.choices);
  if (const auto* dtype = args.find<DType>(spec.name)) return 1 + static_cast<double>(*dtype);
  if (const auto* integer = args.find<int64_t>(spec.name))
    return 1 + std::abs(static_cast<double>(*integer));
  constexpr double list_cost = 0x1p40;
  const auto* list = args.find<Integers>(spec.name);
  return list != nullptr ? std::accumulate(list->begin(), list->end(), list_cost) : 2 * list_cost;
}

Key structure_key(const Property& property, const Case& given) {
  Key key;
  const auto append = [&](auto... values) { (key.push_back(static_cast<double>(values)), ...); };
  int64_t strided = 0;
  double elements = 0;
  size_t dims = 0;
  for (const Input& input : given.inputs) {
    strided += count_strided(input.placements);
    // An empty dim and a 0-d tensor are special cases, and so less plain than a dim of 1.
    double product = 1;
    for (const int64_t length : input.shape)
      product *= length == 0 ? 1.5 : static_cast<double>(length);
    elements += product;
    dims += input.shape.empty() ? 3 : 2 * input.shape.size();
  }
  for (const auto& [name, arg] : given.args.entries()) {
    if (const auto* placements = std::get_if<Placements>(&arg))
      strided += count_strided(*placements);
  }
  append(strided, given.mesh.world_size(), given.mesh.ndim(), given.inputs.size(), elements, dims);
  for (const int64_t size : given.mesh.sizes()) append(size);
  for (const Input& input : given.inputs) {
    append(input.shape.size());
    for (const int64_t length : input.shape) append(length);
  }
  for (const Input& input : given.inputs) append_placements(key, input.placements);
  for (const ArgSpec& spec : property.signature().args) {
    if (const auto* placements = given.args.find<Placements>(spec.name))
      append_placements(key, *placements);
  }
  append(given.args.entries().size());
  for (const ArgSpec& spec : property.signature().args) append(arg_cost(spec, given.args));
  for (const Input& input : given.inputs) append(input.dtype);
  append(given.profile != Profile{});
  const bool few = given.total_elements() <= max_written_elements;
  for (const Input& input : given.inputs)
    append(input.seed.has_value() == few, input.seed.value_or(0));
  return key;
}

/// The total cost, then each value's, and last the bits, which tell NaN payloads apart.
Key value_key(const Case& given) {
  Key key = {0};
  double odd_nans = 0;
  for (const Input& input : given.inputs) {
    for (const Tensor& term : input.terms) {
      for (int64_t i = 0; i < term.numel(); ++i) {
        const double value = term.value(i);
        key.push_back(value_cost(value));
        key[0] += key.back();
        if (std::isnan(value) && term.bits(i) != float_format(input.dtype).nan) ++odd_nans;
      }
    }
  }
  key.push_back(odd_nans);
  return key;
}

}  // namespace

bool is_simpler(const Property& property, const Case& a, const Case& b) {
  const Key left = structure_key(property, a);
  const Key right = structure_key(property, b);
  return left != right ? left < right : value_key(a) < value_key(b);
}

}  // namespace rankcheck
