#include "local_tensor/layout.h"

#include <algorithm>

namespace rankcheck {
namespace {

void append_range(Ranges& ranges, Range range) {
  if (range.length() == 0) return;
  if (!ranges.empty() && ranges.back().stop == range.start) {
    ranges.back().stop = range.stop;
  } else {
    ranges.push_back(range);
  }
}

/// The indices found at positions `picked` of the sequence that `held` lists.
Ranges select_ranges(const Ranges& held, const Ranges& picked) {
  Ranges selected;
  auto source = held.begin();
  int64_t source_position = 0;
  for (Range wanted : picked) {
    while (wanted.length() > 0) {
      const int64_t skipped = wanted.start - source_position;
      if (skipped >= source->length()) {
        source_position += source++->length();
        continue;
      }
      const int64_t length = std::min(wanted.length(), source->length() - skipped);
      append_range(selected, {source->start + skipped, source->start + skipped + length});
      wanted.start += length;
    }
  }
  return selected;
}

}  // namespace

Range torch_chunk(int64_t length, int64_t parts, int64_t index) {
  const int64_t chunk = ceil_divide(length, parts);
  int64_t start = 0;
  if (__builtin_mul_overflow(index, chunk, &start) || start > length) start = length;
  return {start, start + std::min(chunk, length - start)};
}

Ranges Cut::piece(int index) const {
  Ranges ranges;
  if (split_factor == 1 || parts == 1) {
    append_range(ranges, rule(length, parts, index));
    return ranges;
  }
  if (split_factor >= length) {
    if (index == 0) append_range(ranges, {0, length});
    return ranges;
  }
  for (int64_t group_index = 0; group_index < split_factor; ++group_index) {
    const Range group = rule(length, split_factor, group_index);
    const Range part = rule(group.length(), parts, index);
    if (group.length() == 0) break;
    append_range(ranges, {group.start + part.start, group.start + part.stop});
    // All groups but the last are alike, so a rank with nothing of the first can skip to it.
    if (part.length() == 0 && group_index == 0 && rule == torch_chunk) {
      group_index = std::max<int64_t>(0, ceil_divide(length, group.length()) - 2);
    }
  }
  return ranges;
}

int64_t Cut::piece_length(int index) const {
  return split_factor == 1 ? rule(length, parts, index).length() : total_length(piece(index));
}

Shape Layout::global_index(int64_t local) const {
  Shape index = unravel(local, shape);
  for (size_t dim = 0; dim < index.size(); ++dim) {
    index[dim] = select_ranges(ranges[dim], {{index[dim], index[dim] + 1}})[0].start;
  }
  return index;
}

Layout local_layout(const Shape& shape, const Mesh& mesh, const Placements& placements, int rank) {
  Layout layout{shape, shape, {}};
  layout.ranges.resize(shape.size());
  for (size_t dim = 0; dim < shape.size(); ++dim) append_range(layout.ranges[dim], {0, shape[dim]});
  for (int mesh_dim = 0; mesh_dim < mesh.ndim(); ++mesh_dim) {
    const Placement& placement = placements[mesh_dim];
    if (!placement.is_shard()) continue;
    const int dim = placement.dim;
    const Cut cut{dim, layout.shape[dim], mesh.size(mesh_dim), placement.split_factor};
    layout.ranges[dim] =
        select_ranges(layout.ranges[dim], cut.piece(mesh.coordinate(rank, mesh_dim)));
    layout.shape[dim] = total_length(layout.ranges[dim]);
  }
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (!layout.ranges[dim].empty()) layout.offset[dim] = layout.ranges[dim][0].start;
  }
  return layout;
}

Cut cut_along(const Shape& shape, const Mesh& mesh, const Placements& placements, int rank,
              int mesh_dim, ChunkRule rule) {
  const int dim = placements[mesh_dim].dim;
  const auto cut = [&](int along, int64_t length) {
    return Cut{dim, length, mesh.size(along), placements[along].split_factor, rule};
  };
  int64_t length = shape[dim];
  for (int earlier = 0; earlier < mesh_dim; ++earlier) {
    if (!placements[earlier].shards(dim)) continue;
    length = cut(earlier, length).piece_length(mesh.coordinate(rank, earlier));
  }
  return cut(mesh_dim, length);
}

}  // namespace rankcheck
