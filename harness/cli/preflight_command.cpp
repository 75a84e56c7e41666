#include "harness/cli/judging.h"
#include "harness/interrupt.h"
#include "harness/preflight/answer_text.h"
#include "properties/float8_gather/subjects.h"
#include "properties/validate.h"
#include "reports/option_values.h"

namespace rankcheck {
namespace {

/// The options that name the tensors which one part of the job applies to.
class SelectionArguments {
 public:
  SelectionArguments(const char* only, const char* skip) : only_option_(only), skip_option_(skip) {}

  /// Returns the two options.
  std::array<CLI::Option*, 2> add_to(CLI::App& command, std::string_view what) {
    const std::array options = {
        command.add_option(only_option_, only_, fmt::format("Only these {}", what)),
        command.add_option(skip_option_, skip_, fmt::format("None of these {}", what))};
    for (CLI::Option* option : options) option->type_name("PATTERN")->allow_extra_args(false);
    return options;
  }

  preflight::Selection selection() const {
    preflight::Selection selection;
    for (const std::string& text : only_) selection.only.push_back(pattern(only_option_, text));
    for (const std::string& text : skip_) selection.skip.push_back(pattern(skip_option_, text));
    return selection;
  }

  static preflight::OptionPattern pattern(std::string_view option, std::string_view text) {
    return {option, under_key(option, [&] { return preflight::NamePattern(text); })};
  }

 private:
  const char* only_option_;
  const char* skip_option_;
  std::vector<std::string> only_;
  std::vector<std::string> skip_;
};

preflight::PlacementRule parse_placement_rule(std::string_view text) {
  const size_t sign = text.find('=');
  if (sign == std::string_view::npos)
    throw BadInput("--placement: \"{}\" is not of the form PATTERN=Shard(1)", text);
  const Placements placements =
      under_key("--placement", [&] { return parse_placements(text.substr(sign + 1)); });
  const bool plain = std::ranges::none_of(
      placements, [](const Placement& of) { return of.is_partial() || of.split_factor > 1; });
  if (placements.empty() || placements.size() > 2 || !plain) {
    throw BadInput(
        "--placement: \"{}\": give a Shard or Replicate for FSDP, and optionally one for --tp",
        text);
  }
  return {SelectionArguments::pattern("--placement", text.substr(0, sign)), placements[0],
          placements.size() > 1 ? std::optional(placements[1]) : std::nullopt};
}

class PreflightCommand {
 public:
  explicit PreflightCommand(CLI::App& command) : command_(command) {
    const auto add = [&](const char* option, auto& value, const char* type, const char* help) {
      return command.add_option(option, value, help)->type_name(type)->allow_extra_args(false);
    };
    add("model", model_, "MODEL",
        "A safetensors file, its index, a folder of them, or a .json file of names to shapes")
        ->required();
    add("--world", world_, "N|LOW..HIGH", "World sizes; by default 2..512");
    add("--tp", tp_, "N", "Tensor-parallel degree");
    add("--replicate", replicate_, "N", "HSDP replicas; FSDP shards over the ranks that are left");
    add("--placement", placements_, "PATTERN=FSDP[,TP]",
        "Such as '*.gate.weight=Shard(1)'; the last that matches wins");
    parameters_.add_to(command, "are parameters");
    CLI::Option* float8 = add("--float8", float8_, "tensorwise|rowwise|blockwise|mx",
                              "Weights are gathered as float8");
    add("--block", block_, "N", "By default 128 for blockwise and 32 for mx")->needs(float8);
    for (CLI::Option* option : float8_names_.add_to(command, "are float8")) option->needs(float8);
    CLI::Option* muon = command.add_flag("--muon", muon_, "Muon optimises the matrices");
    for (CLI::Option* option : muon_names_.add_to(command, "go to Muon")) option->needs(muon);
    add("--allow", allowed_, "HAZARD", "One that your code handles, such as empty-shard")
        ->delimiter(',');
    judging_.add_to(command, Judging::Split::never);
  }

  void run(Session& session) {
    constexpr size_t most_rows = 12;
    const Clock::time_point start = Clock::now();
    const auto [low, high] = parse_interval("--world", world_, 1, max_ranks);
    const preflight::Job described = job();
    const preflight::Overrides chosen = overrides();
    const preflight::Model model = preflight::read_model(model_);
    const CampaignOptions options = judging_.campaign_options(session, {.inputs = model.files});
    const preflight::Plan plan = make_plan(model, described, chosen);
    const preflight::Answer answer = answer_for(session.registry, plan, low, high);

    const InterruptScope interruptible;
    const std::vector<LoadedCase> cases = small_cases(answer, model_);
    Report report = run_campaign(session.registry, {cases}, options);
    const bool verbose = command_.count("--verbose") > 0;
    restate(answer, verbose ? cases.size() : most_rows, report);
    report.command = "preflight";
    report.seconds = Seconds(Clock::now() - start).count();
    judging_.finish(session, report);
    fmt::print("{}", answer_text(answer, verbose));
  }

 private:
  Recipe recipe() const {
    Args args{{"scaling", float8_}};
    const Recipe usual = under_key("--float8", [&] { return recipe_of(args); });
    if (command_.count("--block") == 0) return usual;
    if (usual.scaling != Scaling::blockwise && usual.scaling != Scaling::mx)
      throw BadInput("--block: only blockwise and mx scaling have blocks");
    args.set("block", static_cast<int64_t>(parse_count("--block", block_, 1, max_case_elements)));
    return recipe_of(args);
  }

  preflight::Job job() const {
    preflight::Job job{static_cast<int>(parse_count("--tp", tp_, 1, max_ranks)),
                       static_cast<int>(parse_count("--replicate", replicate_, 1, max_ranks))};
    job.muon = muon_;
    if (command_.count("--float8") > 0) job.float8 = recipe();
    for (const std::string& hazard : allowed_) {
      job.allowed.set(under_key(
          "--allow", [&] { return find_name("hazard", hazard, preflight::hazard_names); }));
    }
    return job;
  }

  preflight::Overrides overrides() const {
    preflight::Overrides overrides{
        {}, parameters_.selection(), float8_names_.selection(), muon_names_.selection()};
    for (const std::string& text : placements_)
      overrides.placements.push_back(parse_placement_rule(text));
    return overrides;
  }

  CLI::App& command_;
  std::string model_;
  std::string world_ = "2..512";
  std::string tp_ = "1";
  std::string replicate_ = "1";
  std::vector<std::string> placements_;
  std::string float8_;
  std::string block_;
  bool muon_ = false;
  std::vector<std::string> allowed_;
  SelectionArguments parameters_{"--only", "--skip"};
  SelectionArguments float8_names_{"--float8-only", "--float8-skip"};
  SelectionArguments muon_names_{"--muon-only", "--muon-skip"};
  Judging judging_;
};

}  // namespace

void add_preflight_command(CLI::App& app, Session& session) {
  CLI::App& command = *app.add_subcommand(
      "preflight", "Tell from a model's shapes which world sizes it can be trained on");
  const auto arguments = std::make_shared<PreflightCommand>(command);
  command.callback([arguments, &session] { arguments->run(session); });
}

}  // namespace rankcheck
