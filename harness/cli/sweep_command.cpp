#include "harness/cli/judging.h"
#include "harness/fuzz.h"
#include "harness/interrupt.h"
#include "harness/sweep.h"
#include "properties/validate.h"
#include "reports/case_json.h"
#include "reports/option_values.h"
#include "reports/profile_json.h"

namespace rankcheck {
namespace {

struct SweepArguments {
  std::string property;
  std::string subject;
  std::string world = "1..64";
  std::string size = "1..256";
  std::string shape = "N,12";
  std::string mesh = "W";
  std::string placements;
  std::string dtype = "float32";
  std::vector<std::string> args;
  std::string profile = "nccl";
  std::string seed = "1";
  Judging judging;
};

Shape parse_pattern(std::string_view option, std::string_view text, int64_t needed) {
  Shape pattern =
      parse_sizes(option, text, {{'N', Grid::Sweep::size_dim}, {'W', Grid::Sweep::world_dim}});
  if (std::find(pattern.begin(), pattern.end(), needed) == pattern.end()) {
    throw BadInput("{}: \"{}\" has no {} to vary", option, text,
                   needed == Grid::Sweep::size_dim ? 'N' : 'W');
  }
  return pattern;
}

/// The property's example, on the mesh dim that varies.
Case example_case(const Property& property, const Shape& mesh) {
  const auto along_world = [&](const Placement& placement) {
    Placements placements;
    for (const int64_t size : mesh)
      placements.push_back(size < 0 ? placement : Placement::replicate());
    return placements;
  };
  const Property::Signature& signature = property.signature();
  Case example{
      .property = property.name(), .inputs = {{.seed = 0}}, .args = signature.example_args};
  if (!signature.per_rank_inputs)
    example.inputs[0].placements = along_world(signature.example_placement);
  for (auto& [key, arg] : example.args.entries()) {
    if (auto* placements = std::get_if<Placements>(&arg))
      *placements = along_world(placements->front());
  }
  example.mesh = Mesh(Shape(mesh.size(), 1));
  return example;
}

SweepPlan sweep_plan(const SweepArguments& arguments, const Registry& registry) {
  const std::vector<Target> targets = select_targets(
      registry, {arguments.property},
      arguments.subject.empty() ? std::vector<std::string>{} : std::vector{arguments.subject});
  if (targets.size() != 1) throw BadInput("--subject: a sweep is of one subject; name it");
  SweepPlan plan{{},
                 parse_pattern("--mesh", arguments.mesh, Grid::Sweep::world_dim),
                 parse_pattern("--shape", arguments.shape, Grid::Sweep::size_dim),
                 parse_interval("--world", arguments.world, 1, max_ranks),
                 parse_interval("--size", arguments.size, 0, max_case_elements)};
  if (std::count_if(plan.mesh.begin(), plan.mesh.end(), [](int64_t size) { return size < 0; }) !=
      1) {
    throw BadInput("--mesh: needs one W, and numbers otherwise");
  }
  Case example = example_case(*targets[0].property, plan.mesh);
  example.subject = targets[0].subject;
  example.profile = under_key("--profile", [&] { return load_profile(arguments.profile); });
  example.inputs[0].dtype = under_key("--dtype", [&] { return parse_dtype(arguments.dtype); });
  example.inputs[0].seed = parse_count("--seed", arguments.seed, 0, UINT64_MAX);
  plan.pattern = case_json(example);
  if (!arguments.placements.empty()) plan.pattern["inputs"][0]["placements"] = arguments.placements;
  for (const std::string& arg : arguments.args) {
    const size_t equals = arg.find('=');
    if (equals == std::string::npos) throw BadInput("--arg: \"{}\" is not KEY=VALUE", arg);
    const std::string value = arg.substr(equals + 1);
    plan.pattern["args"][arg.substr(0, equals)] =
        Json::accept(value) ? parse_json(value) : Json(value);
  }
  return plan;
}

}  // namespace

void add_sweep_command(CLI::App& app, Session& session) {
  const auto arguments = std::make_shared<SweepArguments>();
  CLI::App& command = *app.add_subcommand(
      "sweep", "Run every world size against every size, and state where it fails");
  const auto add = [&](const char* option, std::string& value, const char* type, const char* help) {
    return command.add_option(option, value, help)->type_name(type)->capture_default_str();
  };
  add("property", arguments->property, "PROPERTY", "See `list`")->required();
  add("--subject", arguments->subject, "NAME", "By default the program's own, else reference");
  add("--world", arguments->world, "LOW..HIGH", "The values of W");
  add("--size", arguments->size, "LOW..HIGH", "The values of N");
  add("--shape", arguments->shape, "SIZES", "The input's shape");
  add("--mesh", arguments->mesh, "SIZES", "Such as 2,W");
  add("--placements", arguments->placements, "LIST", "By default Shard(0) along W");
  add("--dtype", arguments->dtype, "DTYPE", "The input's dtype");
  command.add_option("--arg", arguments->args, "One of the property's args")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  add("--profile", arguments->profile, "NAME|FILE", "How the backend reduces");
  add("--seed", arguments->seed, "N", "The input's seed");
  arguments->judging.add_to(command);
  command.callback([arguments, &session] {
    const SweepPlan plan = sweep_plan(*arguments, session.registry);
    const CampaignOptions options =
        arguments->judging.campaign_options(session, {.inputs = {arguments->profile}});
    const InterruptScope interruptible;
    Report report = run_sweep(session.registry, plan, options);
    report.command = "sweep";
    report.seed = plan.pattern["inputs"][0]["seed"].get<uint64_t>();
    arguments->judging.finish(session, report);
  });
}

}  // namespace rankcheck
