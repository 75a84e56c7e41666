#include "harness/cli/backend_arguments.h"

#include "cuda_backend/nccl_backend.h"
#include "harness/cli/judging.h"
#include "harness/replay/gloo_backend.h"
#include "properties/validate.h"
#include "reports/files.h"
#include "reports/option_values.h"
#include "reports/profile_json.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

constexpr int default_max_workers = 16;
constexpr int most_workers = 256;

template <class Choice>
Choice parse_choice(const std::string& what, const std::string& text, Names names) {
  return static_cast<Choice>(under_key("--" + what, [&] { return find_name(what, text, names); }));
}

}  // namespace

CLI::Option* BackendArguments::add_to(CLI::App& command) {
  command.add_option("--profile", profile_, "Use this profile; on a backend, probe nothing")
      ->type_name("NAME|FILE");
  constexpr auto heading = "On a real backend";
  CLI::Option* backend =
      command.add_option("--backend", backend_, "nccl or gloo, with one process per rank")
          ->type_name("NAME")
          ->group(heading);
  const auto add = [&](const char* option, std::string& value, const char* type, const char* help) {
    command.add_option(option, value, help)->type_name(type)->needs(backend)->group(heading);
  };
  add("--record", record_, "DIR", "Write the cases here, with the backend's outputs");
  command.add_flag("--learn", learn_, "Pin nothing, and probe the order of every reduction")
      ->needs(backend)
      ->group(heading);
  add("--save-profile", saved_profile_, "FILE", "Write the probed or learned profile here");
  add("--algorithm", algorithm_, "NAME", "Pin NCCL's all-reduce to ring (default) or tree");
  add("--protocol", protocol_, "NAME", "Pin NCCL to simple (default), ll or ll128");
  add("--channels", channels_, "N", "Pin NCCL to this many channels; by default 1");
  add("--nccl-library", library_, "PATH", "By default libnccl.so.2 on the library path");
  add("--max-ranks", max_ranks_, "N", "Skip cases with more ranks; by default 16");
  add("--timeout", timeout_, "TIME", "The deadline of every wait; by default 60s");
  add("--rendezvous", rendezvous_, "DIR", "Under torchrun, mpirun or srun: a folder all ranks see");
  add("--interface", interface_, "NAME", "The network between a launcher's nodes; by default lo");
  return backend;
}

std::optional<Profile> BackendArguments::profile() const {
  if (profile_.empty()) return std::nullopt;
  return under_key("--profile", [&] { return load_profile(profile_); });
}

NamedFiles BackendArguments::files(const CaseLoader& cases) const {
  NamedFiles files{cases.files(), {saved_profile_}};
  files.inputs.push_back(profile_);
  return files;
}

Prediction BackendArguments::prediction(Profile::Base backend) const {
  const bool pins = !(algorithm_ + protocol_ + channels_).empty();
  if (int{pins} + int{learn_} + int{!profile_.empty()} > 1) {
    throw BadInput(
        "give only one of --profile, --learn, and --algorithm, --protocol or --channels");
  }
  if (backend != Profile::Base::nccl && (pins || !library_.empty())) {
    throw BadInput("--algorithm, --protocol, --channels and --nccl-library need --backend nccl");
  }
  if (std::optional<Profile> given = profile()) return {Prediction::Source::given, *given};
  if (learn_) return {Prediction::Source::learned, {backend}};
  NcclSettings pinned;
  if (!algorithm_.empty()) {
    pinned.algorithm = parse_choice<Algorithm>("algorithm", algorithm_, algorithm_names);
  }
  if (!protocol_.empty()) {
    pinned.protocol = parse_choice<Protocol>("protocol", protocol_, protocol_names);
  }
  if (!channels_.empty()) {
    pinned.channels = static_cast<int>(parse_count("--channels", channels_, 1, max_channels));
  }
  // Otherwise the channels that a call takes would depend on the bandwidth that NCCL finds.
  if (pinned.channels > 1) pinned.channel_bytes = 0;
  return {Prediction::Source::probed, Profile::tuned(backend, {pinned})};
}

void BackendArguments::find_launcher(ReplaySettings& settings) const {
  const std::optional<Launch> launch = find_launch(/*expected=*/!rendezvous_.empty());
  if (rendezvous_.empty()) {
    if (launch && launch->size > 1) {
      throw BadInput("{} started {} ranks; give them a folder to meet in with --rendezvous DIR",
                     launch->launcher, launch->size);
    }
    if (!interface_.empty()) throw BadInput("--interface needs --rendezvous");
    return;
  }
  if (!launch) throw BadInput("--rendezvous: neither torchrun, mpirun nor srun started this");
  settings.launch = launch;
  settings.rendezvous = rendezvous_;
  settings.max_ranks =
      max_ranks_.empty() ? launch->size : std::min(launch->size, settings.max_ranks);
  if (!interface_.empty()) settings.options.interface = interface_;
}

std::optional<ReplaySettings> BackendArguments::begin(const Session& session) const {
  if (!backend_) return std::nullopt;
  const auto backend =
      parse_choice<Profile::Base>("backend", *backend_, Names(profile_names).first(2));
  ReplaySettings settings{backend,
                          backend == Profile::Base::nccl ? open_nccl_backend : open_gloo_backend,
                          {},
                          prediction(backend),
                          default_max_workers};
  const Tuning& tuning = settings.prediction.profile.tuning();
  settings.options.pins = tuning.nccl;
  if (learn_ || tuning.learned) settings.options.pins.reset();
  if (!library_.empty()) settings.options.nccl_library = library_;
  if (!timeout_.empty()) {
    const Seconds timeout = parse_duration("--timeout", timeout_);
    settings.options.timeout = std::chrono::ceil<std::chrono::milliseconds>(timeout);
  }
  if (!max_ranks_.empty()) {
    settings.max_ranks = static_cast<int>(parse_count("--max-ranks", max_ranks_, 1, most_workers));
  }
  find_launcher(settings);
  if (settings.launch && settings.launch->rank > 0) serve_replay(session.registry, settings);
  settings.record = record_;
  settings.saved_profile = saved_profile_;
  return settings;
}

Report BackendArguments::replay(const Session& session, const CaseSource& source,
                                CampaignOptions options, const ReplaySettings& settings) const {
  if (!settings.record.empty()) require_writable(settings.record / "recording.jsonl");
  options.reproduce_with = reproduce_with(session);
  return run_replay(session.registry, source, std::move(options), settings);
}

Judging::Replay BackendArguments::replay_again(const Session& session,
                                               ReplaySettings settings) const {
  if (settings.launch) return {};
  settings.record.clear();
  settings.saved_profile.clear();
  return [this, &session, settings](const CaseSource& source, const CampaignOptions& options) {
    return replay(session, source, options, settings);
  };
}

std::string BackendArguments::reproduce_with(const Session& session) const {
  std::string command = shell_word(session.program) + " replay";
  for (const auto& [option, value] : {std::pair{"backend", backend_.value_or("")},
                                      {"profile", profile_},
                                      {"algorithm", algorithm_},
                                      {"protocol", protocol_},
                                      {"channels", channels_},
                                      {"nccl-library", library_},
                                      {"max-ranks", max_ranks_}}) {
    if (!value.empty()) command += fmt::format(" --{} {}", option, shell_word(value));
  }
  return learn_ ? command + " --learn" : command;
}

}  // namespace rankcheck
