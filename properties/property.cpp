#include "properties/property.h"

#include "local_tensor/cast.h"

namespace rankcheck {

SmallVector<Tensor, 2> Inputs::of_rank(int rank) const {
  SmallVector<Tensor, 2> tensors;
  for (const LocalTensor& input : local) tensors.push_back(input.ranks[rank]);
  return tensors;
}

void Traits::include(const Shape& shape, const Mesh& mesh, const Placements& placements) {
  // No rank holds more than the first, or less than the last.
  const int64_t most = count_elements(local_layout(shape, mesh, placements, 0).shape);
  const int64_t least =
      count_elements(local_layout(shape, mesh, placements, mesh.world_size() - 1).shape);
  include_shards(most, least);
}

const Subject& Property::subject(std::string_view name) const {
  SmallVector<std::string_view, 8> names;
  for (const Subject& subject : subjects_) names.push_back(subject.name);
  return subjects_[find_name("subject", name, {names.data(), names.size()})];
}

void Property::add_subject(Subject subject) {
  const bool taken = std::any_of(subjects_.begin(), subjects_.end(), [&](const Subject& other) {
    return fold_name(other.name) == fold_name(subject.name);
  });
  if (taken || subject.name == "all") {
    throw BadInput("{} already has a subject named \"{}\"", name(), subject.name);
  }
  subjects_.push_back(std::move(subject));
}

Placements Property::given_placements(const Case& given, const Input& input) const {
  return input.term_placements(given.mesh);
}

Traits Property::traits(const Case& given) const {
  Traits traits;
  for (const Input& input : given.inputs) {
    traits.include(input.shape, given.mesh, input.term_placements(given.mesh));
    traits.nonfinite |= std::any_of(input.terms.begin(), input.terms.end(), has_nonfinite);
  }
  for (const auto& [key, arg] : given.args.entries()) {
    if (const auto* placements = std::get_if<Placements>(&arg)) {
      traits.include(given.inputs[0].shape, given.mesh, *placements);
    }
  }
  return traits;
}

Tensor Property::recorded(const Output& output) const { return output.at(0).tensor.flatten(); }

double whole_bytes(const Input& input) {
  return static_cast<double>(count_elements(input.shape)) *
         static_cast<double>(size_bytes(input.dtype));
}

bool shards_are_contiguous(const Shape& shape, const Mesh& mesh, const Placements& placements) {
  for (const int mesh_dim : mesh_dims(placements, Placement::Kind::shard)) {
    const Placement& shard = placements[mesh_dim];
    const bool interleaved = shard.split_factor > 1 || count_elements(shape, 0, shard.dim) > 1;
    if (mesh.size(mesh_dim) > 1 && interleaved) return false;
  }
  return true;
}

}  // namespace rankcheck
