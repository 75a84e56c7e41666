#include "properties/function/search.h"

#include <nanobind/stl/set.h>
#include <nanobind/stl/variant.h>

#include "properties/transfer_plan/judge.h"
#include "properties/transfer_plan/transfer_plan.h"
#include "python/bindings/module.h"

#include "reports/element_json.h"
#include "reports/finding_json.h"
#include "reports/profile_json.h"
#include "reports/search_report.h"

namespace rankcheck::python {
namespace {

using Sizes = std::vector<int64_t>;
using Settings = std::map<std::string, std::variant<int64_t, Sizes>>;

Shape shape_from(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }
Sizes sizes_from(const Shape& shape) { return {shape.begin(), shape.end()}; }

std::vector<Mesh> meshes_from(const std::vector<Sizes>& sizes) {
  std::vector<Mesh> meshes;
  meshes.reserve(sizes.size());
  for (const Sizes& mesh : sizes) meshes.emplace_back(shape_from(mesh));
  return meshes;
}

std::optional<Finding> finding_from(nb::handle dict) {
  if (dict.is_none()) return std::nullopt;
  const Json json = from_python(dict);
  return read_finding(Field(json));
}

/// From an object with members of the same names.
Code code_from(nb::handle object) {
  const auto plain = [object](const Trial& trial) {
    const nb::object run = object.attr("plain")(Trial(trial));
    if (nb::isinstance<nb::str>(run)) return PlainRun{.rejection = nb::cast<std::string>(run)};
    return PlainRun{nb::cast<NamedResults>(run[0]), {}, nb::cast<std::string>(run[1])};
  };
  const auto on_ranks = [object](const char* method, const Trial& trial) {
    const nb::object outcome = object.attr(method)(Trial(trial));
    return ShardedRun{nb::cast<std::vector<NamedResults>>(outcome.attr("results")),
                      finding_from(outcome.attr("finding")),
                      nb::cast<bool>(outcome.attr("differs_from_ideal"))};
  };
  const auto places = [object](const Trial& trial) {
    return nb::cast<std::set<std::string>>(object.attr("places")(Trial(trial)));
  };
  return {plain,
          std::bind_front(on_ranks, "sharded"),
          std::bind_front(on_ranks, "afresh"),
          object.ptr(),
          places,
          nb::cast<std::string>(object.attr("exact_site"))};
}

nb::object tabulate_rule(Search& search, nb::handle code, std::string_view dtype_name,
                         std::string_view op) {
  const DType dtype = parse_dtype(dtype_name);
  const auto rule = search.tabulate(code_from(code), dtype, parse_reduce_op(op));
  if (!rule) return nb::none();
  Json pairs = Json::array();
  for (const auto& pair : {rule->counterexamples.finite, rule->counterexamples.nonfinite}) {
    if (pair)
      pairs.push_back({element_json(dtype, pair->first), element_json(dtype, pair->second)});
  }
  return to_python({{"dtype", name(dtype)},
                    {"input", op},
                    {"output", name(rule->after)},
                    {"counterexamples", pairs}});
}

/// What one rank serves from, and the rows of global offset, local offset and length.
using Published = std::pair<Tensor, std::vector<std::tuple<int64_t, int64_t, int64_t>>>;

Case plan_case(const Search& search, const Sizes& mesh) {
  return {.property = "transfer-plan",
          .subject = search.options().subject,
          .mesh = Mesh(shape_from(mesh)),
          .profile = search.options().profile};
}

void add_stopped_plan(Search& search, const Sizes& mesh, nb::handle finding) {
  Verdict verdict;
  if (std::optional<Finding> found = finding_from(finding)) verdict.add(std::move(*found));
  search.add(plan_case(search, mesh), std::move(verdict));
}

void add_plan(Search& search, const Sizes& mesh, const std::string& name, const Tensor& whole,
              std::string_view placements, const std::vector<Published>& ranks) {
  Case given = plan_case(search, mesh);
  if (std::ssize(ranks) != given.mesh.world_size()) throw BadInput("each rank needs a plan");
  const Placements resolved =
      resolve_placements(parse_placements(placements), given.mesh, whole.shape());
  // A seed stands in for the values, which would make the case as large as the parameter.
  given.inputs = {{whole.dtype(), whole.shape(), resolved, 0}};
  const Inputs inputs{{{whole}}, {{given.mesh, whole.shape(), resolved, {}}}};
  std::vector<Output> outputs;
  for (const auto& [buffer, rows] : ranks) {
    std::vector<Piece> pieces;
    for (const auto& [global, local, length] : rows) pieces.push_back({global, local, length});
    outputs.push_back(publish(buffer, pieces));
  }
  Verdict verdict;
  judge_transfer_plan({given, inputs, outputs}, verdict);
  if (verdict.finding) verdict.finding->message = name + ": " + verdict.finding->message;
  search.add(given, std::move(verdict));
}

Report report_with_scripts(const Search& search, const std::string& file,
                           const std::string& reproduce, const nb::callable& script, int64_t line) {
  return search_report(
      search, {0, file, line}, reproduce, [&](const Search::Fault& fault, const Finding& finding) {
        Case runnable = fault.given;
        if (runnable.property == "transfer-plan") runnable.inputs.clear();
        return nb::cast<std::string>(
            script(fault.source, Trial(std::move(runnable)), to_python(finding_json(finding))));
      });
}

void bind_trial(nb::module_& module) {
  nb::class_<NamedResult>(module, "Result")
      .def(nb::new_([](std::string name, std::string dtype, const Sizes& shape,
                       std::string_view placements, Tensor tensor) {
             return NamedResult{std::move(name), std::move(dtype), shape_from(shape),
                                parse_placements(placements), std::move(tensor)};
           }),
           "name"_a, "dtype"_a, "shape"_a, "placements"_a, "tensor"_a);
  nb::class_<Trial>(module, "Trial")
      .def_prop_ro("mesh", [](const Trial& trial) { return sizes_from(trial.given.mesh.sizes()); })
      .def_prop_ro("profile",
                   [](const Trial& trial) { return to_python(profile_json(trial.given.profile)); })
      .def_prop_ro("backward", [](const Trial& trial) { return trial.given.args.has("backward"); })
      .def_prop_ro("precision",
                   [](const Trial& trial) {
                     return trial.precision ? std::optional(name(*trial.precision)) : std::nullopt;
                   })
      .def(
          "in_precision_of",
          [](const Trial& trial, const Trial& other) {
            return Trial(trial.given, other.precision);
          },
          "other"_a)
      .def_ro("whole", &Trial::whole, nb::rv_policy::copy)
      .def(
          "local", [](const Trial& trial, size_t input) { return trial.local.at(input).ranks; },
          "input"_a)
      .def(
          "placements",
          [](const Trial& trial, size_t input) {
            std::vector<std::tuple<int, int64_t, std::string_view>> placements;
            placements.reserve(trial.local.at(input).placements.size());
            for (const Placement& placement : trial.local.at(input).placements) {
              placements.emplace_back(placement.is_shard() ? placement.dim : -1,
                                      placement.split_factor,
                                      placement.is_partial() ? name(placement.op) : "");
            }
            return placements;
          },
          "input"_a);
}

}  // namespace

void bind_search(nb::module_& module) {
  bind_trial(module);
  module.def(
      "kind_afresh",
      [](nb::handle code, const Trial& trial) {
        const Code given = code_from(code);
        const auto found = judge_code(given.run_by(given.afresh), trial.given).verdict.finding;
        return found ? std::optional(name(found->kind)) : std::nullopt;
      },
      "code"_a, "trial"_a);
  nb::class_<Search::Progress>(module, "Progress")
      .def_ro("cases", &Search::Progress::cases)
      .def_ro("compared", &Search::Progress::compared)
      .def_ro("failed", &Search::Progress::failed)
      .def_ro("pending", &Search::Progress::pending)
      .def_ro("backward", &Search::Progress::backward)
      .def_ro("distributed", &Search::Progress::distributed);
  nb::class_<Search>(module, "Search")
      .def(nb::new_([](std::string subject, uint64_t seed, Profile profile, int64_t shrink_runs) {
             return Search({std::move(subject), seed, std::move(profile), shrink_runs});
           }),
           "subject"_a, "seed"_a, "profile"_a, "shrink_runs"_a)
      .def(
          "explore",
          [](Search& search, nb::handle code, const std::vector<Tensor>& examples,
             const std::vector<Sizes>& sizes, int64_t cases, bool backward) {
            return search.explore(code_from(code), examples, meshes_from(sizes), cases, backward);
          },
          "code"_a, "examples"_a, "meshes"_a, "cases"_a, "backward"_a)
      .def(
          "explore_layout",
          [](Search& search, nb::handle code, const std::vector<Tensor>& examples,
             const std::vector<Sizes>& sizes, std::string_view theme, bool backward) {
            return search.explore_layout(code_from(code), examples, meshes_from(sizes),
                                         static_cast<Theme>(find_name("theme", theme, theme_names)),
                                         backward);
          },
          "code"_a, "examples"_a, "meshes"_a, "theme"_a, "backward"_a)
      .def("tabulate", &tabulate_rule, "code"_a, "dtype"_a, "op"_a)
      .def(
          "try_case",
          [](Search& search, nb::handle code, const Sizes& mesh, const Settings& settings) {
            Args args;
            for (const auto& [key, value] : settings) {
              std::visit([&args, &name = key](const auto& held) { args.set(name, held); }, value);
            }
            return search.try_case(code_from(code), Mesh(shape_from(mesh)), std::move(args));
          },
          "code"_a, "mesh"_a, "settings"_a)
      .def("add_plan", &add_plan, "mesh"_a, "name"_a, "whole"_a, "placements"_a, "ranks"_a)
      .def("add_stopped_plan", &add_stopped_plan, "mesh"_a, "finding"_a)
      .def_prop_ro("dropped", &Search::dropped)
      .def("report", &report_with_scripts, "file"_a, "reproduce"_a, "script"_a, "line"_a = 0);
}

}  // namespace rankcheck::python
