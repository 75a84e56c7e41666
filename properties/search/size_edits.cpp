#include <numeric>
#include <set>

#include "local_tensor/slicing.h"
#include "properties/search/edits.h"

namespace rankcheck {
namespace {

std::vector<int> consecutive(int first, int count) {
  std::vector<int> coordinates(count);
  std::iota(coordinates.begin(), coordinates.end(), first);
  return coordinates;
}

/// 0 or 1 up to 3, then ever nearer to `size`, so that any boundary is found by bisection.
std::vector<int64_t> smaller_sizes(int64_t size, int64_t least) {
  std::vector<int64_t> sizes;
  for (int64_t small = least; small <= 3 && small < size; ++small) sizes.push_back(small);
  for (int64_t gap = size / 2; gap > 0; gap /= 2) {
    if (size - gap > 3) sizes.push_back(size - gap);
  }
  return sizes;
}

void keep_ranks(Case& edited, int mesh_dim, const std::vector<int>& coordinates) {
  for (Input& input : edited.inputs) keep_terms(input, edited.mesh, mesh_dim, coordinates);
  Shape sizes = edited.mesh.sizes();
  sizes[mesh_dim] = std::ssize(coordinates);
  edited.mesh = Mesh(sizes);
}

/// Keeps the mesh dims in `order`. Those left out must have size 1.
void reorder_mesh(const Property& property, Case& edited, const std::vector<int>& order) {
  const Mesh old_mesh = edited.mesh;
  const auto reordered = [&]<class List>(const List& list) {
    List result;
    for (const int dim : order) result.push_back(list[dim]);
    return result;
  };
  edited.mesh = Mesh(reordered(old_mesh.sizes()));
  for (size_t i = 0; i < edited.inputs.size(); ++i) {
    Input& input = edited.inputs[i];
    const MeshDims old_dims = mesh_dims(input.term_placements(old_mesh), Placement::Kind::partial);
    for_each_placements(edited, i,
                        [&](Placements& placements) { placements = reordered(placements); });
    MeshDims new_dims = mesh_dims(input.term_placements(edited.mesh), Placement::Kind::partial);
    for (int& dim : new_dims) dim = order[dim];
    const std::vector<Tensor> terms = input.terms;
    for (int term = 0; term < std::ssize(terms); ++term) {
      input.terms[term] = terms[old_mesh.coordinate(old_mesh.move(0, new_dims, term), old_dims)];
    }
  }
  for (const ArgSpec& spec : property.signature().args) {
    if (spec.type != ArgSpec::Type::mesh_dim || !edited.args.has(spec.name)) continue;
    const auto place = std::find(order.begin(), order.end(), edited.args.get<int64_t>(spec.name));
    edited.args.set(spec.name, int64_t{place == order.end() ? 0 : place - order.begin()});
  }
}

/// Keeps a stretch of a dim. One that starts at 0 may reach past the end, which adds zeros.
void keep_stretch(Input& input, int dim, Range kept) {
  for (Tensor& term : input.terms) {
    term = kept.start == 0 ? resize_along(term, dim, kept.stop) : take_along(term, dim, {kept});
  }
  input.shape[dim] = kept.length();
}

/// Gives an input another shape with as many elements, and renumbers the dims that are sharded; a
/// negative number means Replicate.
void reshape_input(Case& edited, size_t index, const Shape& shape,
                   const std::function<int(int)>& renumber) {
  Input& input = edited.inputs[index];
  input.shape = shape;
  for (Tensor& term : input.terms) term = term.reshape(shape);
  for_each_placements(edited, index, [&](Placements& placements) {
    for (Placement& placement : placements) {
      if (placement.is_shard()) placement.dim = renumber(placement.dim);
      if (placement.dim < 0) placement = Placement::replicate();
    }
  });
}

void drop_dim(Case& edited, size_t index, int dim, int sharded_instead) {
  keep_stretch(edited.inputs[index], dim, {0, 1});
  Shape shape = edited.inputs[index].shape;
  shape.erase(shape.begin() + dim);
  reshape_input(edited, index, shape,
                [=](int old) { return old == dim ? sharded_instead : old - (old > dim ? 1 : 0); });
}

void swap_with_next_dim(Case& edited, size_t index, int dim) {
  Input& input = edited.inputs[index];
  for (Tensor& term : input.terms) {
    // Cutting the later dim into single indices and joining along the earlier one transposes them.
    const int64_t length = input.shape[dim + 1];
    if (term.numel() == 0 || length > max_ranks) continue;
    Shape piece = input.shape;
    std::swap(piece[dim], piece[dim + 1]);
    piece[dim] = 1;
    const auto parts = static_cast<int>(length);
    term = join_pieces(stack_pieces(term, {dim + 1, length, parts}), 0, count_elements(piece),
                       piece, {dim, length, parts});
  }
  Shape shape = input.shape;
  std::swap(shape[dim], shape[dim + 1]);
  reshape_input(edited, index, shape,
                [=](int old) { return old == dim || old == dim + 1 ? 2 * dim + 1 - old : old; });
}

/// A strided shard of a dim is a plain shard of the inner one of the two dims that it stands for.
void unfold_strided_dim(Case& edited, size_t index, int mesh_dim) {
  Input& input = edited.inputs[index];
  const int dim = input.placements[mesh_dim].dim;
  const int64_t groups =
      std::min(std::exchange(input.placements[mesh_dim].split_factor, 1), input.shape[dim] + 1);
  keep_stretch(input, dim, {0, round_up(input.shape[dim], groups)});
  Shape shape = input.shape;
  shape[dim] /= groups;
  shape.insert(shape.begin() + dim, groups);
  reshape_input(edited, index, shape, [=](int old) { return old + (old >= dim ? 1 : 0); });
}

/// The groups of a strided shard are cut as the ranks of a plain one would be.
void make_groups_ranks(Case& edited, int mesh_dim) {
  constexpr int64_t most_groups = 16;
  Shape sizes = edited.mesh.sizes();
  for_each_placements(edited, 0, [&](Placements& placements) {
    int64_t& groups = placements[mesh_dim].split_factor;
    if (groups > 1 && groups <= most_groups) sizes[mesh_dim] = std::exchange(groups, 1);
  });
  edited.mesh = Mesh(sizes);
}

/// Resizing keeps a seed but changes its values, so each edit is also offered on the values
/// themselves.
void add_with_values_kept(const Case& given, Edits& edits, const Edit& edit) {
  edits.push_back(edit);
  if (std::any_of(given.inputs.begin(), given.inputs.end(),
                  [](const Input& input) { return input.seed; })) {
    edits.emplace_back([edit](Case& edited) {
      write_out_seeds(edited);
      edit(edited);
    });
  }
}

void add_mesh_edits(const Property& property, const Case& given, int dim, Edits& edits) {
  constexpr int largest_tried_singly = 16;
  const int size = given.mesh.size(dim);
  const auto keep = [&](const std::vector<int>& coordinates) {
    add_with_values_kept(given, edits, [=](Case& edited) { keep_ranks(edited, dim, coordinates); });
  };
  std::vector<int> order = consecutive(0, given.mesh.ndim());
  if (size == 1 && given.mesh.ndim() > 1) {
    std::vector<int> others = order;
    others.erase(others.begin() + dim);
    edits.emplace_back([=, &property](Case& edited) { reorder_mesh(property, edited, others); });
  }
  for (const int64_t smaller : smaller_sizes(size, 1)) {
    const auto count = static_cast<int>(smaller);
    keep(consecutive(0, count));
    keep(consecutive(size - count, count));
  }
  for (int left_out = 1; left_out + 1 < size && size <= largest_tried_singly; ++left_out) {
    std::vector<int> coordinates = consecutive(0, size);
    coordinates.erase(coordinates.begin() + left_out);
    keep(coordinates);
  }
  edits.emplace_back([=](Case& edited) { make_groups_ranks(edited, dim); });
  if (dim > 0) {
    std::swap(order[dim - 1], order[dim]);
    edits.emplace_back([=, &property](Case& edited) { reorder_mesh(property, edited, order); });
  }
}

void add_shape_edits(const Case& given, size_t index, Edits& edits) {
  const Shape& shape = given.inputs[index].shape;
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    for (const int64_t length : smaller_sizes(shape[dim], 0)) {
      for (const int64_t start : {int64_t{0}, shape[dim] - length}) {
        if (start > 0 && length == 0) continue;
        add_with_values_kept(given, edits, [=](Case& edited) {
          keep_stretch(edited.inputs[index], dim, {start, start + length});
        });
      }
    }
    for (const int instead : {-1, 0}) {
      edits.emplace_back([=](Case& edited) { drop_dim(edited, index, dim, instead); });
    }
    if (shape[dim] == 0) {
      edits.emplace_back([=](Case& edited) { keep_stretch(edited.inputs[index], dim, {0, 1}); });
    }
    if (dim > 0)
      edits.emplace_back([=](Case& edited) { swap_with_next_dim(edited, index, dim - 1); });
  }
  edits.emplace_back([=](Case& edited) {
    reshape_input(edited, index, {count_elements(shape)}, [](int) { return 0; });
  });
  const Placements& placements = given.inputs[index].placements;
  for (int mesh_dim = 0; mesh_dim < std::ssize(placements); ++mesh_dim) {
    if (placements[mesh_dim].split_factor == 1) continue;
    edits.emplace_back([=](Case& edited) { unfold_strided_dim(edited, index, mesh_dim); });
  }
}

}  // namespace

void keep_terms(Input& input, const Mesh& mesh, int mesh_dim, const std::vector<int>& coordinates) {
  const MeshDims dims = mesh_dims(input.term_placements(mesh), Placement::Kind::partial);
  if (std::find(dims.begin(), dims.end(), mesh_dim) == dims.end()) return;
  std::vector<Tensor> kept;
  for (int term = 0; term < std::ssize(input.terms); ++term) {
    const int coordinate = mesh.coordinate(mesh.move(0, dims, term), mesh_dim);
    if (std::binary_search(coordinates.begin(), coordinates.end(), coordinate))
      kept.push_back(input.terms[term]);
  }
  input.terms = std::move(kept);
}

void for_each_placements(Case& edited, size_t input,
                         const std::function<void(Placements&)>& visit) {
  if (!edited.inputs[input].placements.empty()) visit(edited.inputs[input].placements);
  for (auto& [key, arg] : edited.args.entries()) {
    if (auto* placements = std::get_if<Placements>(&arg); placements != nullptr && input == 0)
      visit(*placements);
  }
}

void add_size_edits(const Property& property, const Case& given, Edits& edits) {
  const int64_t count = std::ssize(given.inputs);
  for (int64_t dropped = count / 2; dropped > 0; dropped /= 2) {
    for (int64_t first = 0; first + dropped <= count; first += dropped) {
      edits.emplace_back([=](Case& edited) {
        edited.inputs.erase(edited.inputs.begin() + first, edited.inputs.begin() + first + dropped);
      });
    }
  }
  // A large tensor makes every other edit slow to try, so its shape goes first.
  for (size_t index = 0; index < given.inputs.size(); ++index) add_shape_edits(given, index, edits);
  for (int dim = 0; dim < given.mesh.ndim(); ++dim) add_mesh_edits(property, given, dim, edits);
}

void add_linked_edits(const Case& given, const Shape& focus, Edits& edits) {
  // Dims are linked by their length and their distance from the end; a distance of 0 means any.
  std::set<std::pair<int64_t, int64_t>, std::greater<>> links;
  for (const Input& input : given.inputs) {
    for (int64_t back = 1; back <= std::ssize(input.shape); ++back) {
      links.insert({{input.shape.end()[-back], back}, {input.shape.end()[-back], 0}});
    }
  }
  for (const auto& link : links) {
    const auto add = [&](const std::function<void(Case&, size_t, int)>& edit) {
      edits.emplace_back([link, edit](Case& edited) {
        for (size_t index = 0; index < edited.inputs.size(); ++index) {
          const Shape shape = edited.inputs[index].shape;
          for (auto dim = static_cast<int>(shape.size()) - 1; dim >= 0; --dim) {
            const bool placed = link.second == 0 || link.second == std::ssize(shape) - dim;
            if (placed && shape[dim] == link.first) edit(edited, index, dim);
          }
        }
      });
    };
    const auto keep = [&](int64_t start, int64_t count) {
      add([=](Case& edited, size_t index, int dim) {
        keep_stretch(edited.inputs[index], dim, {start, start + count});
      });
    };
    const auto [length, back] = link;
    const int64_t at = back > 0 && back <= std::ssize(focus) ? focus.end()[-back] : 0;
    if (length == 1 && back > 0) {
      add([](Case& edited, size_t index, int dim) { drop_dim(edited, index, dim, -1); });
    }
    for (const int64_t count : {int64_t{1}, int64_t{2}, int64_t{3}, length / 2}) {
      if (count >= length || count == 0) continue;
      const int64_t start = std::min(at, length - count);
      keep(start, count);
      if (count == length / 2) keep(start == 0 ? length - count : 0, count);
    }
  }
}

void add_joint_edits(const Case& given, Edits& edits) {
  constexpr int largest_mesh_size = 4;
  const auto ndim = static_cast<int>(given.inputs[0].shape.size());
  const auto add = [&](int mesh_dim, int size, int dim, int64_t length, int64_t others) {
    const Edit edit = [=](Case& edited) {
      keep_ranks(edited, mesh_dim, consecutive(0, size));
      for (int d = 0; d < ndim; ++d)
        keep_stretch(edited.inputs[0], d, {0, d == dim ? length : others});
    };
    edits.push_back(edit);
    // With no other mesh dim, which may have served only to leave a shard of that length.
    if (given.mesh.world_size() > given.mesh.size(mesh_dim)) {
      edits.emplace_back([=](Case& edited) {
        edit(edited);
        for (int other = 0; other < edited.mesh.ndim(); ++other) {
          if (other != mesh_dim) keep_ranks(edited, other, {0});
        }
      });
    }
    // From the end too, and with the terms reversed: a backend's order depends on an element's
    // place.
    for (const bool reversed : {false, true}) {
      edits.emplace_back([=](Case& edited) {
        Input& input = edited.inputs[0];
        keep_stretch(input, dim,
                     {std::max<int64_t>(input.shape[dim] - length, 0), input.shape[dim]});
        if (reversed) std::reverse(input.terms.begin(), input.terms.end());
        edit(edited);
      });
    }
    // With fresh values too, since those left may have been simplified to suit the old shape.
    edits.emplace_back([edit](Case& edited) {
      edited.inputs[0].terms.clear();
      edited.inputs[0].seed = 0;
      edit(edited);
    });
  };
  for (int mesh_dim = 0; mesh_dim < given.mesh.ndim(); ++mesh_dim) {
    for (int size = 2; size <= std::min(given.mesh.size(mesh_dim), largest_mesh_size); ++size) {
      for (int64_t length = 1; length <= 2 * size + 1; ++length) {
        for (int dim = 0; dim < ndim; ++dim) {
          add(mesh_dim, size, dim, length, 1);
          if (ndim > 1) add(mesh_dim, size, dim, length, size);
        }
      }
    }
  }
}

}  // namespace rankcheck
