#include "properties/validate.h"

#include "local_tensor/memory_budget.h"

namespace rankcheck {
namespace {

void validate_placements(const Placements& placements, const Mesh& mesh, const Input& input) {
  if (resolve_placements(placements, mesh, input.shape) != placements) {
    throw BadInput("{} has a negative dim; pass it through resolve_placements",
                   to_string(placements));
  }
  for (const Placement& placement : placements) {
    if (!placement.is_partial()) continue;
    const std::string_view refusal = Profile::ideal().refusal(input.dtype, placement.op);
    if (!refusal.empty()) throw BadInput("{} has no meaning: {}", to_string(placement), refusal);
  }
}

void validate_input(const Property& property, const Mesh& mesh, const Input& input) {
  const Property::Signature& signature = property.signature();
  under_key("shape", [&] { validate_shape(input.shape); });
  under_key("placements", [&] {
    if (signature.per_rank_inputs) {
      if (input.placements.empty()) return;
      throw BadInput("{} takes none, since `shape` is each rank's own input", signature.name);
    }
    validate_placements(input.placements, mesh, input);
    if (!signature.takes_partial && has_kind(input.placements, Placement::Kind::partial)) {
      throw BadInput("{} takes no Partial input", signature.name);
    }
  });
  if (input.seed) return;
  const bool fit = std::all_of(input.terms.begin(), input.terms.end(), [&](const Tensor& term) {
    return term.dtype() == input.dtype && term.shape() == input.shape;
  });
  if (!fit || std::ssize(input.terms) != input.term_count(mesh)) {
    throw BadInput("terms: there must be {} of {}{}", input.term_count(mesh), name(input.dtype),
                   to_string(input.shape));
  }
}

void validate_arg(const Property& property, const Case& given, const std::string& key) {
  const std::vector<ArgSpec>& specs = property.signature().args;
  const auto spec = std::find_if(specs.begin(), specs.end(),
                                 [&](const ArgSpec& known) { return known.name == key; });
  if (spec == specs.end()) throw BadInput("args.{}: {} has no such setting", key, property.name());
  if (spec->type == ArgSpec::Type::placements) {
    const auto& placements = given.args.get<Placements>(key);
    under_key("args." + key, [&] { validate_placements(placements, given.mesh, given.inputs[0]); });
  }
  if (spec->type == ArgSpec::Type::mesh_dim) {
    const auto dim = given.args.get<int64_t>(key);
    if (dim < 0 || dim >= given.mesh.ndim()) {
      throw BadInput("args.{}: mesh {} has no dim {}", key, to_string(given.mesh.sizes()), dim);
    }
  }
}

}  // namespace

void validate_shape(const Shape& shape) {
  if (shape.size() > max_tensor_dims) {
    throw BadInput("{} dims exceed the limit of {}", shape.size(), max_tensor_dims);
  }
  Shape occupied = shape;
  std::replace(occupied.begin(), occupied.end(), int64_t{0}, int64_t{1});
  count_elements(shape);
  if (count_elements(occupied) > max_case_elements) {
    throw BadInput("{} exceeds the limit of {} elements", to_string(shape), max_case_elements);
  }
}

void validate_case(const Property& property, const Case& given) {
  const int most = property.signature().max_inputs;
  if (given.inputs.empty() || std::ssize(given.inputs) > most) {
    throw BadInput("inputs: {} takes {}, not {}", property.name(),
                   most == 1 ? "one" : fmt::format("1 to {}", most), given.inputs.size());
  }
  for (size_t i = 0; i < given.inputs.size(); ++i) {
    try {
      validate_input(property, given.mesh, given.inputs[i]);
    } catch (const BadInput& error) {
      throw BadInput("inputs[{}].{}", i, error.what());
    }
  }
  for (const auto& entry : given.args.entries()) validate_arg(property, given, entry.first);
  property.validate(given);
  if (!given.outputs.empty() && std::ssize(given.outputs) != given.mesh.world_size()) {
    throw BadInput("outputs: needs one list per rank, {} in all, not {}", given.mesh.world_size(),
                   given.outputs.size());
  }
}

double memory_needed_bytes(const Property& property, const Case& given) {
  double bytes = property.working_bytes(given);
  for (const Input& input : given.inputs) {
    const bool views =
        shards_are_contiguous(input.shape, given.mesh, property.given_placements(given, input));
    bytes += whole_bytes(input) * input.term_count(given.mesh) * (views ? 1 : 2);
  }
  return bytes;
}

void require_memory(const Property& property, const Case& given) {
  const double needed = memory_needed_bytes(property, given);
  const auto budget = static_cast<double>(memory_budget_bytes());
  if (needed > budget) {
    throw OutOfMemory(
        "inputs: the case is too large: on mesh {} it needs about {} of memory, and {} are free",
        to_string(given.mesh.sizes()), bytes_text(needed), bytes_text(budget));
  }
}

}  // namespace rankcheck
