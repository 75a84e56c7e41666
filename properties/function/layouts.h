#pragma once

#include "properties/search/draw.h"

namespace rankcheck {

/// What a layout is drawn to try. A search goes through the first `theme_count` in turn, so that a
/// short one misses none. `leading` shards only the first dim of the first input.
enum class Theme : uint8_t { even, sum, uneven, max, empty, min, nested, avg, mixed, leading };

inline constexpr std::array<std::string_view, 10> theme_names = {
    "even", "sum", "uneven", "max", "empty", "min", "nested", "avg", "mixed", "leading"};

inline constexpr int theme_count = 9;

/// How far shapes depart from the examples'. What the plain call rejects is tried with the next.
enum class Resizing : uint8_t {
  by_position,  ///< Dims stay equal if they are equally long and equally far from the last.
  by_length,    ///< All dims that are equally long stay so.
  none,
};

/// Draws the mesh, and the dtypes, shapes and placements of the inputs. `meshes` has the smallest
/// first, which is drawn most often.
void draw_layout_like(Draw& draw, std::span<const Tensor> examples, std::span<const Mesh> meshes,
                      Theme theme, Resizing resizing, Case& drawn);

/// Whether a StridedShard, if there is one, cuts evenly. Otherwise PyTorch gives it two meanings.
bool is_unambiguous(const Input& input, const Mesh& mesh);

}  // namespace rankcheck
