#pragma once

#include "properties/property.h"

namespace rankcheck {

/// Throws BadInput for a shape past the limits.
void validate_shape(const Shape& shape);

/// Throws BadInput, naming the key at fault, unless `property` can run the case. Dims in
/// placements must already count from the front.
void validate_case(const Property& property, const Case& given);

/// An estimate of the memory that running a valid case takes, made without taking any.
double memory_needed_bytes(const Property& property, const Case& given);

/// Throws OutOfMemory if that is more than the budget.
void require_memory(const Property& property, const Case& given);

/// Runs `action`, and puts `key` in front of any complaint that it makes.
template <class Action>
decltype(auto) under_key(std::string_view key, Action&& action) {
  try {
    return action();
  } catch (const BadInput& error) {
    throw BadInput("{}: {}", key, error.what());
  }
}

}  // namespace rankcheck
