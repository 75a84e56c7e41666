#include "local_tensor/scalar.h"
#include "properties/validate.h"
#include "reports/case_json.h"
#include "reports/element_json.h"
#include "reports/profile_json.h"

namespace rankcheck {
namespace {

Placements read_placements(const Field& field, const Mesh& mesh, const Shape& shape) {
  const Placements written =
      field.json().is_string()
          ? field.parsed(parse_placements)
          : field.items<Placements>([](const Field& item) { return item.parsed(parse_placement); });
  return field.blame([&] { return resolve_placements(written, mesh, shape); });
}

void require_list_per_rank(const Field& field, const Mesh& mesh) {
  if (static_cast<int64_t>(field.size()) != mesh.world_size()) {
    field.fail("needs one list per rank, {} in all, but there are {}", mesh.world_size(),
               field.size());
  }
}

std::vector<Tensor> read_terms_by_rank(const Field& field, const Mesh& mesh, const Input& input) {
  require_list_per_rank(field, mesh);
  LocalTensor local{mesh, input.shape, input.term_placements(mesh), {}};
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    local.ranks.push_back(read_tensor(field.at(rank), input.dtype, local.layout(rank).shape));
    const int first = local.first_replica(rank);
    if (local.ranks[rank] != local.ranks[first]) {
      field.at(rank).fail("differs from ranks[{}], of which {} makes it a replica", first,
                          to_string(input.placements));
    }
  }
  return local.terms();
}

Input read_input(const Field& field, const Property& property, const Mesh& mesh) {
  field.allow_keys({"dtype", "shape", "placements", "values", "ranks", "seed"});
  Input input{field.at("dtype").parsed(parse_dtype), field.at("shape").integers()};
  field.at("shape").blame([&] { validate_shape(input.shape); });
  const bool per_rank = property.signature().per_rank_inputs;
  if (!per_rank) {
    input.placements = read_placements(field.at("placements"), mesh, input.shape);
  } else if (const auto placements = field.find("placements")) {
    placements->fail("{} takes none, since `shape` is each rank's own input", property.name());
  }
  const auto values = field.find("values");
  const auto ranks = field.find("ranks");
  const auto seed = field.find("seed");
  if (values.has_value() + ranks.has_value() + seed.has_value() != 1) {
    field.fail(R"(needs exactly one of the keys "values", "ranks" and "seed")");
  }
  if (seed) input.seed = seed->unsigned_integer();
  if (ranks) input.terms = read_terms_by_rank(*ranks, mesh, input);
  if (values && (per_rank || has_kind(input.placements, Placement::Kind::partial))) {
    values->fail(R"({} input differs from rank to rank, so it takes "ranks" or "seed")",
                 per_rank ? "a collective's" : "a Partial");
  }
  if (values) input.terms = {read_tensor(*values, input.dtype, input.shape)};
  return input;
}

std::string read_choice(const Field& field, const ArgSpec& spec) {
  return field.parsed([&](const std::string& text) {
    for (const auto& [alias, choice] : spec.aliases) {
      if (fold_name(text) == alias) return std::string(choice);
    }
    return std::string(spec.choices[find_name(spec.name, text, spec.choices)]);
  });
}

Arg read_arg(const Field& field, const ArgSpec& spec, const Case& given) {
  const auto list = [](const Field& row) { return row.items<Integers>(&Field::integer); };
  switch (spec.type) {
    case ArgSpec::Type::choice: return read_choice(field, spec);
    case ArgSpec::Type::dtype: return field.parsed(parse_dtype);
    case ArgSpec::Type::placements:
      return read_placements(field, given.mesh, given.inputs[0].shape);
    case ArgSpec::Type::number:
      return field.json().is_number_integer() && field.number() < 0x1p63
                 ? Arg(field.integer())
                 : number_arg(field.number());
    case ArgSpec::Type::integers:
      if (!field.json().is_array()) break;
      if (field.size() > 0 && field.json()[0].is_array()) return field.items<IntegerRows>(list);
      return list(field);
    case ArgSpec::Type::integer:
    case ArgSpec::Type::mesh_dim: break;
  }
  return field.integer();
}

void read_args(const Field& field, const Property& property, Case& given) {
  SmallVector<std::string_view, 12> names;
  for (const ArgSpec& spec : property.signature().args) names.push_back(spec.name);
  field.allow_keys(Names(names.data(), names.size()));
  for (const ArgSpec& spec : property.signature().args) {
    if (const auto arg = field.find(spec.name))
      given.args.set(spec.name, read_arg(*arg, spec, given));
  }
}

void read_outputs(const Field& field, DType dtype, Case& given) {
  require_list_per_rank(field, given.mesh);
  for (int rank = 0; rank < given.mesh.world_size(); ++rank) {
    const Field list = field.at(rank);
    const Tensor& output =
        given.outputs.emplace_back(read_tensor(list, dtype, {static_cast<int64_t>(list.size())}));
    std::vector<int64_t>& any_nan = given.any_nan_outputs.emplace_back();
    for (int64_t i = 0; i < output.numel(); ++i) {
      if (is_nan(dtype, output.bits(i)) && !list.at(i).text().starts_with('0'))
        any_nan.push_back(i);
    }
  }
}

std::vector<Kind> read_expect(const Field& field) {
  const auto kind = [](const Field& item) { return item.parsed(parse_kind); };
  return field.json().is_array() ? field.items<std::vector<Kind>>(kind) : std::vector{kind(field)};
}

size_t nesting(const Json& json) {
  if (!json.is_structured()) return 0;
  size_t deepest = 0;
  for (const Json& item : json) deepest = std::max(deepest, nesting(item));
  return deepest + 1;
}

std::string read_source(const Field& field) {
  // A report or a baseline holds the case some levels down, and must be readable too.
  constexpr size_t most_levels = max_json_depth / 2;
  if (nesting(field.json()) > most_levels)
    field.fail("nesting exceeds the limit of {} levels", most_levels);
  return json_text(field.json());
}

}  // namespace

Case read_case(const Field& field, const Registry& registry) {
  if (field.json().is_array())
    field.fail("expected one case, not a list; put several in a .jsonl file, one a line");
  // A newer format may have keys of its own, so that complaint comes first.
  if (field.find("format")) field.require_format(case_format);
  field.allow_keys({"format", "name", "source", "property", "subject", "mesh", "inputs", "args",
                    "profile", "outputs", "expect"});
  field.require_format(case_format);
  const Property& property =
      field.at("property").parsed([&](const std::string& text) -> const Property& {
        return registry.property(text);
      });
  Case given{property.name()};
  if (const auto subject = field.find("subject")) {
    given.subject =
        subject->parsed([&](const std::string& text) { return property.subject(text).name; });
  }
  field.blame([&] { property.subject(given.subject); });
  const Field mesh = field.at("mesh");
  const Shape sizes = mesh.json().is_number() ? Shape{mesh.integer()} : mesh.integers();
  given.mesh = mesh.blame([&] { return Mesh(sizes); });
  const Field inputs = field.at("inputs");
  given.inputs = inputs.items<std::vector<Input>>(
      [&](const Field& item) { return read_input(item, property, given.mesh); });
  if (given.inputs.empty()) inputs.fail("needs at least one tensor");
  if (const auto args = field.find("args")) read_args(*args, property, given);
  if (const auto profile = field.find("profile")) given.profile = read_profile(*profile);
  field.blame([&] { validate_case(property, given); });
  if (const auto outputs = field.find("outputs"))
    read_outputs(*outputs, property.recorded_dtype(given), given);
  if (const auto expect = field.find("expect")) given.expect = read_expect(*expect);
  if (const auto name = field.find("name")) given.name = name->text();
  if (const auto source = field.find("source")) given.source = read_source(*source);
  return given;
}

}  // namespace rankcheck
