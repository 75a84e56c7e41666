#include "properties/args.h"

#include <cmath>

namespace rankcheck {

Arg number_arg(double value) {
  const bool whole = std::abs(value) < 0x1p63 && value == std::trunc(value);
  if (whole && !(value == 0 && std::signbit(value))) return static_cast<int64_t>(value);
  return value;
}

std::optional<double> Args::number(std::string_view name) const {
  if (!has(name)) return std::nullopt;
  const auto* whole = find<int64_t>(name);
  return whole != nullptr ? static_cast<double>(*whole) : get<double>(name);
}

}  // namespace rankcheck
