#include "local_tensor/scalar.h"
#include "reports/case_json.h"
#include "reports/element_json.h"
#include "reports/profile_json.h"

namespace rankcheck {
namespace {

Json placements_json(const Placements& placements) {
  Json list = Json::array();
  for (const Placement& placement : placements) list.push_back(to_string(placement));
  return list;
}

Json input_json(const Input& input, const Mesh& mesh) {
  Json json = {{"dtype", name(input.dtype)}, {"shape", integers_json(input.shape)}};
  if (!input.placements.empty()) json["placements"] = placements_json(input.placements);
  const Placements placements = input.term_placements(mesh);
  if (input.seed) {
    json["seed"] = *input.seed;
  } else if (!has_kind(placements, Placement::Kind::partial)) {
    json["values"] = tensor_json(input.terms[0]);
  } else {
    const LocalTensor local = LocalTensor::distribute(input.terms, mesh, placements);
    for (const Tensor& held : local.ranks) json["ranks"].push_back(tensor_json(held));
  }
  return json;
}

struct ArgWriter {
  Json operator()(double value) const { return number_json(value); }
  Json operator()(DType dtype) const { return name(dtype); }
  Json operator()(const Placements& placements) const { return placements_json(placements); }
  Json operator()(const auto& plain) const { return plain; }
};

/// Recorded floats are written as bits, which is what they are a record of.
Json outputs_json(const Case& given) {
  Json ranks = Json::array();
  for (const Tensor& output : given.outputs) {
    Json list = Json::array();
    for (int64_t i = 0; i < output.numel(); ++i) {
      list.push_back(is_floating(output.dtype()) ? Json(bits_text(output.dtype(), output.bits(i)))
                                                 : element_json(output.dtype(), output.bits(i)));
    }
    if (!given.any_nan_outputs.empty()) {
      for (const int64_t position : given.any_nan_outputs[ranks.size()]) list[position] = "nan";
    }
    ranks.push_back(std::move(list));
  }
  return ranks;
}

}  // namespace

Json case_json(const Case& given) {
  Json json = {{"format", case_format}};
  if (!given.name.empty()) json["name"] = given.name;
  if (!given.source.empty()) json["source"] = parse_json(given.source);
  json["property"] = given.property;
  json["subject"] = given.subject;
  json["mesh"] = integers_json(given.mesh.sizes());
  for (const Input& input : given.inputs) json["inputs"].push_back(input_json(input, given.mesh));
  for (const auto& [key, arg] : given.args.entries())
    json["args"][key] = std::visit(ArgWriter{}, arg);
  if (given.profile != Profile{}) json["profile"] = profile_json(given.profile);
  if (!given.outputs.empty()) json["outputs"] = outputs_json(given);
  for (const Kind kind : given.expect) json["expect"].push_back(name(kind));
  return json;
}

}  // namespace rankcheck
