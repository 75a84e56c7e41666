#include "properties/judge/compare.h"

#include <cstring>

#include "local_tensor/cast.h"
#include "local_tensor/scalar.h"
#include "local_tensor/slicing.h"

namespace rankcheck {
namespace {

/// The row-major position in a shard of the element at `index` of the whole, if it holds it.
std::optional<int64_t> local_position(const Layout& layout, const Shape& index) {
  int64_t position = 0;
  for (size_t dim = 0; dim < index.size(); ++dim) {
    int64_t before = 0;
    bool held = false;
    for (const Range& range : layout.ranges[dim]) {
      before += std::clamp(index[dim], range.start, range.stop) - range.start;
      held |= range.start <= index[dim] && index[dim] < range.stop;
    }
    if (!held) return std::nullopt;
    position = position * layout.shape[dim] + before;
  }
  return position;
}

bool check_replicas(std::string_view site, const LocalTensor& output, Verdict& verdict) {
  for (int rank = 0; rank < output.mesh.world_size(); ++rank) {
    const int first = output.first_replica(rank);
    if (first == rank || output.ranks[rank] == output.ranks[first]) continue;
    const int64_t at = next_difference(output.ranks[rank], output.ranks[first], 0);
    Finding found =
        element_finding(Kind::replica_divergence, site, rank, output.layout(rank), at,
                        element_of(output.ranks[first], at), element_of(output.ranks[rank], at));
    found.message = fmt::format("ranks {} and {} must agree, but hold {} and {} at {}{}", first,
                                rank, to_string(*found.expected), to_string(*found.actual), site,
                                to_string(*found.global_index));
    found.table = element_table(*found.global_index, rank, {{std::string(site), &output}});
    verdict.add(std::move(found));
    return false;
  }
  return true;
}

}  // namespace

std::string to_string(const Element& element) {
  return fmt::format("{} ({})", value_text(element.dtype, element.bits),
                     bits_text(element.dtype, element.bits));
}

Layout whole_layout(const Shape& shape) {
  return LocalTensor{Mesh(), shape, {Placement{}}}.layout(0);
}

bool check_output_count(const Evidence& evidence, size_t count, Verdict& verdict) {
  for (int rank = 0; rank < std::ssize(evidence.outputs); ++rank) {
    const size_t returned = evidence.outputs[rank].size();
    if (returned == count) continue;
    verdict.add({Kind::shape, "outputs",
                 fmt::format("rank {} returns {} tensors, but {} takes {}", rank, returned,
                             evidence.given.property, count),
                 rank});
    return false;
  }
  return true;
}

LocalTensor collect_output(const Evidence& evidence, size_t index, const Shape& shape,
                           const Placements& placements) {
  LocalTensor output{evidence.given.mesh, shape, placements, {}};
  output.ranks.reserve(evidence.outputs.size());
  for (const Output& returned : evidence.outputs) output.ranks.push_back(returned[index].tensor);
  return output;
}

std::optional<LocalTensor> collect_placed_output(const Evidence& evidence, size_t index,
                                                 const Shape& shape, Verdict& verdict) {
  Placements agreed;
  for (int rank = 0; rank < std::ssize(evidence.outputs); ++rank) {
    try {
      const Placements stated =
          resolve_placements(evidence.outputs[rank][index].placements, evidence.given.mesh, shape);
      if (rank == 0) agreed = stated;
      if (stated != agreed) {
        throw BadInput("it says {}, but rank 0 says {}", to_string(stated), to_string(agreed));
      }
    } catch (const BadInput& error) {
      verdict.add(
          {Kind::shape, "placements",
           fmt::format("rank {} misstates the placements of its output: {}", rank, error.what()),
           rank});
      return std::nullopt;
    }
  }
  return collect_output(evidence, index, shape, agreed);
}

bool check_metadata(std::string_view site, std::span<const Tensor> ranks, DType dtype,
                    const std::function<std::optional<Shape>(int rank)>& shape_of,
                    Verdict& verdict) {
  std::optional<std::pair<Kind, int>> worst;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const std::optional<Shape> shape = shape_of(rank);
    if (!shape) continue;
    if (ranks[rank].shape() != *shape) {
      worst = {Kind::shape, rank};
      break;
    }
    if (ranks[rank].dtype() != dtype && !worst) worst = {Kind::dtype, rank};
  }
  if (!worst) return true;
  const auto [kind, culprit] = *worst;
  const auto describe = [](DType type, const Shape& shape) {
    return std::string(name(type)) + to_string(shape);
  };
  RankTable table({"has", "should have"});
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (const std::optional<Shape> shape = shape_of(rank)) {
      table.add(rank,
                {describe(ranks[rank].dtype(), ranks[rank].shape()), describe(dtype, *shape)});
    }
  }
  verdict.add({kind, std::string(site),
               fmt::format("on rank {}, {} is {}, but should be {}", culprit, site,
                           describe(ranks[culprit].dtype(), ranks[culprit].shape()),
                           describe(dtype, *shape_of(culprit))),
               culprit, std::move(table).finish(culprit)});
  return false;
}

bool check_structure(std::string_view site, const LocalTensor& output, DType dtype,
                     Verdict& verdict) {
  const auto shape_of = [&](int rank) { return std::optional(output.layout(rank).shape); };
  return check_metadata(site, output.ranks, dtype, shape_of, verdict) &&
         check_replicas(site, output, verdict);
}

Finding element_finding(Kind kind, std::string_view site, int rank, const Layout& layout,
                        int64_t local, Element expected, Element actual) {
  return {kind,
          std::string(site),
          {},
          rank,
          {},
          unravel(local, layout.shape),
          layout.global_index(local),
          expected,
          actual};
}

Table element_table(const Shape& index, int focus,
                    const std::vector<std::pair<std::string, const LocalTensor*>>& tensors) {
  std::vector<std::string> columns;
  columns.reserve(tensors.size());
  for (const auto& named : tensors) columns.push_back(named.first + to_string(index));
  RankTable table(std::move(columns));
  for (int rank = 0; rank < tensors[0].second->mesh.world_size(); ++rank) {
    std::vector<std::string> cells;
    bool involved = false;
    for (const auto& [label, tensor] : tensors) {
      const std::optional<int64_t> position = local_position(tensor->layout(rank), index);
      const Tensor& held = tensor->ranks[rank];
      cells.push_back(position ? value_text(held.dtype(), held.bits(*position)) : "-");
      involved |= position.has_value();
    }
    if (involved) table.add(rank, std::move(cells));
  }
  return std::move(table).finish(focus);
}

void check_bits(std::string_view site, int rank, const Layout& layout, const Tensor& actual,
                const Tensor& expected, Verdict& verdict, const Tainted& tainted) {
  if (!verdict.wants(Kind::nonfinite)) return;
  int64_t wrong = next_difference(actual, expected, 0);
  if (wrong == actual.numel()) return;
  Kind kind = Kind::wrong_value;
  if (tainted || has_nonfinite(actual) || has_nonfinite(expected)) {
    for (int64_t i = wrong; i < actual.numel(); i = next_difference(actual, expected, i + 1)) {
      if (!is_finite(actual.dtype(), actual.bits(i)) ||
          !is_finite(actual.dtype(), expected.bits(i)) ||
          (tainted && tainted(layout.global_index(i)))) {
        kind = Kind::nonfinite;
        wrong = i;
        break;
      }
    }
  }
  if (!verdict.wants(kind)) return;
  Finding found = element_finding(kind, site, rank, layout, wrong, element_of(expected, wrong),
                                  element_of(actual, wrong));
  found.message = fmt::format("on rank {}, {}{} is {}, but should be {}", rank, site,
                              to_string(*found.global_index), to_string(*found.actual),
                              to_string(*found.expected));
  RankTable table({"has", "should have"});
  table.add(rank, {to_string(actual), to_string(expected)});
  found.table = std::move(table).finish(rank);
  verdict.add(std::move(found));
}

void check_holds(std::string_view site, const LocalTensor& output, std::span<const Tensor> terms,
                 Verdict& verdict, const Tainted& tainted) {
  const MeshDims partial = mesh_dims(output.placements, Placement::Kind::partial);
  for (int rank = 0; rank < output.mesh.world_size(); ++rank) {
    if (output.ranks[rank].numel() == 0 || output.first_replica(rank) != rank) continue;
    const Layout layout = output.layout(rank);
    const Tensor& whole = terms[output.mesh.coordinate(rank, partial)];
    const Tensor& actual = output.ranks[rank];
    const int64_t width = size_bytes(whole.dtype());
    bool same = true;
    for_each_run(whole.shape(), layout, [&](int64_t global, int64_t local, int64_t length) {
      same = same && std::memcmp(whole.data(global), actual.data(local), length * width) == 0;
    });
    if (!same) check_bits(site, rank, layout, actual, take(whole, layout), verdict, tainted);
  }
}

}  // namespace rankcheck
