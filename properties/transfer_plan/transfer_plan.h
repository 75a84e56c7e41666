#pragma once

#include <memory>

#include "properties/property.h"

namespace rankcheck {

/// A rank's promise that `length` elements of its buffer, from `local` on, are the elements of the
/// whole tensor from row-major position `global` on.
struct Piece {
  int64_t global;
  int64_t local;
  int64_t length;
};

/// What a `transfer-plan` subject returns: the buffer that it serves from, and its pieces.
Output publish(const Tensor& buffer, const std::vector<Piece>& pieces);

/// `transfer-plan`. A subject is given its shard and returns `publish(...)`. Either all pieces
/// together cover each element once, or those of each replica that publishes anything do.
std::unique_ptr<Property> make_transfer_plan_property();

}  // namespace rankcheck
