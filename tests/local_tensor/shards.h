#pragma once

// Which elements a rank holds, by listing indices: none of the library's layout code is used.

#include "local_tensor/placement.h"
#include "tests/local_tensor/support.h"

namespace rankcheck {

inline Indices chunk_of(const Indices& all, int64_t parts, int64_t part) {
  const int64_t size = (std::ssize(all) + parts - 1) / parts;
  Indices chunk;
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    if (i / size == part) chunk.push_back(all[i]);
  }
  return chunk;
}

inline Tensor shard_of(const Tensor& whole, const Mesh& mesh, const Placements& placements,
                       int rank) {
  Shape shape;
  Indices positions = {0};
  for (const int64_t length : whole.shape()) {
    Indices held(length);
    std::iota(held.begin(), held.end(), 0);
    for (int along = 0; along < mesh.ndim(); ++along) {
      if (!placements[along].shards(static_cast<int>(shape.size()))) continue;
      const Indices before = std::exchange(held, {});
      for (int64_t group = 0; group < placements[along].split_factor; ++group) {
        const Indices piece = chunk_of(chunk_of(before, placements[along].split_factor, group),
                                       mesh.size(along), mesh.coordinate(rank, along));
        held.insert(held.end(), piece.begin(), piece.end());
      }
    }
    shape.push_back(std::ssize(held));
    for (const int64_t outer : std::exchange(positions, {})) {
      for (const int64_t index : held) positions.push_back(outer * length + index);
    }
  }
  std::vector<Bits> elements(positions.size());
  for (size_t i = 0; i < positions.size(); ++i) elements[i] = whole.bits(positions[i]);
  return Tensor::from_bits(whole.dtype(), shape, elements);
}

/// Every way to give each mesh dim one of the placements listed in `choices`.
inline std::vector<Placements> every_placement(const Mesh& mesh, std::string_view choices) {
  std::vector<Placements> all(1);
  for (int dim = 0; dim < mesh.ndim(); ++dim) {
    for (const Placements& start : std::exchange(all, {})) {
      for (const Placement& choice : parse_placements(choices)) {
        all.emplace_back(start).push_back(choice);
      }
    }
  }
  return all;
}

}  // namespace rankcheck
