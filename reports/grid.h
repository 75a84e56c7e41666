#pragma once

#include <map>
#include <set>

#include "reports/json.h"

namespace rankcheck {

/// The cases of a run that were not skipped, by world size and tensor size.
struct Grid {
  struct Cell {
    int64_t cases = 0;
    int64_t failed = 0;
    /// These two only in a sweep, where a cell is one case.
    bool empty_shard = false;
    std::set<std::string> failing_ids;
  };

  /// What the sizes of a sweep stand for.
  struct Sweep {
    static constexpr int64_t size_dim = -1;
    static constexpr int64_t world_dim = -2;

    /// Fixed lengths, and these two marks.
    Shape shape;
    std::optional<int64_t> block;

    Shape shape_at(int world, int64_t size) const;
    friend bool operator==(const Sweep&, const Sweep&) = default;
  };

  /// Outside a sweep, the size is the first input's elements, rounded up to a power of two.
  std::map<std::pair<int, int64_t>, Cell> cells;
  std::optional<Sweep> sweep;
  /// The combinations of a sweep that are no valid case of its property.
  int64_t left_out = 0;
  /// Set once a sweep is complete: where it fails, or empty if no condition fits.
  std::optional<std::string> condition;

  void add(std::pair<int, int64_t> place, Cell cell);
};

Json grid_json(const Grid& grid);
Grid read_grid(const Field& field);

}  // namespace rankcheck
