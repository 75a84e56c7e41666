#include "properties/function/layouts.h"

#include <map>

namespace rankcheck {
namespace {

std::optional<ReduceOp> op_of_theme(Theme theme) {
  switch (theme) {
    case Theme::sum: return ReduceOp::sum;
    case Theme::max: return ReduceOp::max;
    case Theme::min: return ReduceOp::min;
    case Theme::avg: return ReduceOp::avg;
    default: return std::nullopt;
  }
}

bool can_be_partial(DType dtype, ReduceOp op) {
  if (selects(op)) return !is_float8(dtype);
  return is_floating(dtype) ? !is_float8(dtype) : op == ReduceOp::sum && dtype != DType::boolean;
}

class LayoutDrawer {
 public:
  LayoutDrawer(Draw& draw, Theme theme, Case& drawn)
      : draw_(draw),
        theme_(theme),
        mesh_(drawn.mesh),
        inputs_(drawn.inputs),
        lead_(inputs_[draw.chance(0.6) ? 0 : draw.below(inputs_.size())]) {}

  void place() {
    if (theme_ == Theme::leading) {
      for (Input& input : inputs_) input.placements.resize(mesh_.ndim());
      if (!inputs_[0].shape.empty()) inputs_[0].placements[0] = Placement::shard(0);
      return;
    }
    lead_.placements = themed_placements(lead_);
    for (Input& input : inputs_) {
      if (&input == &lead_) continue;
      const bool nested = theme_ == Theme::nested;
      input.placements = draw_.chance(nested ? 0.25 : 0.55)  ? following_lead(input)
                         : draw_.chance(nested ? 0.15 : 0.6) ? Placements(mesh_.ndim())
                                                             : themed_placements(input);
    }
  }

  void resize(Resizing resizing) {
    if (resizing == Resizing::none) return;
    std::map<std::pair<int64_t, int64_t>, int64_t> lengths;
    const auto link = [&](const Input& input, int dim) {
      return std::pair(input.shape[dim],
                       resizing == Resizing::by_length ? 0 : std::ssize(input.shape) - dim);
    };
    const auto for_each_dim = [&](const auto& visit) {
      for (Input& input : inputs_) {
        for (int dim = 0; dim < std::ssize(input.shape); ++dim) visit(input, dim);
      }
    };
    for_each_dim([&](const Input& input, int dim) {
      const int64_t degree = degree_along(input.placements, mesh_, dim);
      if (degree > 1) lengths.try_emplace(link(input, dim), sharded_length(degree));
    });
    if (op_of_theme(theme_) && !lead_.shape.empty()) {
      // A long dim holds many patterns of terms at the price of one call.
      const auto dim = static_cast<int>(draw_.below(lead_.shape.size()));
      const bool alone = std::count(lead_.shape.begin(), lead_.shape.end(), lead_.shape[dim]) == 1;
      const bool cheap = lead_.shape.size() <= 2 && (alone || resizing == Resizing::by_position);
      lengths.try_emplace(link(lead_, dim), cheap ? 64 : 6);
    }
    for_each_dim([&](Input& input, int dim) {
      int64_t& length = input.shape[dim];
      const bool kept = length <= 1 || (length <= 8 && draw_.chance(0.5));
      length =
          lengths.try_emplace(link(input, dim), kept ? length : draw_.between(2, 4)).first->second;
    });
  }

 private:
  int64_t sharded_length(int64_t degree) {
    switch (theme_) {
      case Theme::leading:
      case Theme::even: return degree * draw_.pick({1, 2, 2});
      case Theme::uneven: return degree * draw_.pick({2, 3}) - 1;
      case Theme::empty: return draw_.between(1, degree - 1);
      case Theme::nested: return draw_.chance(0.7) ? degree : draw_.between(1, 2 * degree);
      default: return std::max<int64_t>(1, draw_.length(degree));
    }
  }

  Placements themed_placements(const Input& input) {
    const auto ndim = static_cast<int>(input.shape.size());
    const ReduceOp op = op_of_theme(theme_).value_or(draw_.partial_op());
    Placements placements(mesh_.ndim());
    if (theme_ == Theme::mixed) {
      placements = draw_.placements(mesh_, ndim, {.partial = 0.3});
    } else if (op_of_theme(theme_) || (ndim == 0 && &input == &lead_)) {
      placements.assign(mesh_.ndim(), Placement::partial());
    } else if (ndim > 0) {
      placements.assign(mesh_.ndim(), Placement::shard(static_cast<int>(draw_.below(ndim))));
      // As FSDP lays out what tensor parallelism has sharded.
      if (mesh_.ndim() == 2 && draw_.chance(0.5)) placements[0].split_factor = mesh_.size(1);
    }
    for (Placement& placement : placements) {
      if (placement.is_partial()) placement.op = op;
    }
    return placements;
  }

  /// Shards the dim that broadcasts against the lead's, or else one that is as long.
  Placements following_lead(const Input& input) {
    Placements placements = lead_.placements;
    for (Placement& placement : placements) {
      if (!placement.is_shard()) continue;
      const int64_t length = lead_.shape[placement.dim];
      int64_t dim = placement.dim + std::ssize(input.shape) - std::ssize(lead_.shape);
      if (dim < 0 || input.shape[dim] != length || draw_.chance(0.15)) {
        dim = std::find(input.shape.begin(), input.shape.end(), length) - input.shape.begin();
      }
      placement.dim = static_cast<int>(dim);
      if (dim == std::ssize(input.shape)) placement = Placement::replicate();
    }
    return placements;
  }

  Draw& draw_;
  Theme theme_;
  const Mesh& mesh_;
  std::vector<Input>& inputs_;
  /// The input that the theme is about.
  Input& lead_;
};

Mesh draw_mesh_for(Draw& draw, std::span<const Mesh> meshes, Theme theme) {
  const bool flat = theme != Theme::nested && (theme != Theme::mixed || draw.chance(0.3));
  std::vector<Mesh> fitting;
  std::copy_if(meshes.begin(), meshes.end(), std::back_inserter(fitting),
               [&](const Mesh& mesh) { return (mesh.ndim() == 1) == flat; });
  if (fitting.empty()) fitting.assign(meshes.begin(), meshes.end());
  if (draw.chance(0.5)) return fitting[0];
  const int64_t bound = 1 + draw.below(fitting.size());
  return fitting[draw.chance(0.5) ? bound - 1 : draw.below(bound)];
}

}  // namespace

bool is_unambiguous(const Input& input, const Mesh& mesh) {
  const Placements& placements = input.placements;
  for (int mesh_dim = 0; mesh_dim < mesh.ndim(); ++mesh_dim) {
    const Placement& placement = placements[mesh_dim];
    if (placement.split_factor == 1) continue;
    const bool nests = mesh_dim + 2 == mesh.ndim() &&
                       placements.back() == Placement::shard(placement.dim) &&
                       placement.split_factor == mesh.size(mesh_dim + 1);
    if (!nests || input.shape[placement.dim] % degree_along(placements, mesh, placement.dim) != 0) {
      return false;
    }
  }
  return true;
}

void draw_layout_like(Draw& draw, std::span<const Tensor> examples, std::span<const Mesh> meshes,
                      Theme theme, Resizing resizing, Case& drawn) {
  drawn.mesh = draw_mesh_for(draw, meshes, theme);
  drawn.inputs.clear();
  for (const Tensor& example : examples) drawn.inputs.push_back({example.dtype(), example.shape()});
  LayoutDrawer drawer(draw, theme, drawn);
  drawer.place();
  drawer.resize(resizing);
  for (Input& input : drawn.inputs) {
    const bool unambiguous = is_unambiguous(input, drawn.mesh);
    for (Placement& placement : input.placements) {
      if (!unambiguous) placement.split_factor = 1;
      if (placement.is_partial() && !can_be_partial(input.dtype, placement.op)) {
        placement = Placement::replicate();
      }
    }
  }
}

}  // namespace rankcheck
