#include "harness/replay/replayer.h"

#include <algorithm>

#include "local_tensor/simulator.h"

namespace rankcheck {
namespace {

ReplayCounts count_calls(const std::vector<RankLog>& logs) {
  ReplayCounts counts;
  for (int rank = 0; rank < std::ssize(logs); ++rank) {
    for (const LoggedStep& step : logs[rank].steps) {
      if (!step.call) continue;
      ++counts.calls[step.name];
      if (reduces(step.call->collective) && step.group.size() > 1 && step.group[0] == rank) {
        const Tensor& term = step.call->input;
        counts.reduced[{term.dtype(), step.call->reduction.op}] += term.numel();
      }
    }
  }
  return counts;
}

}  // namespace

ReplayCounts& ReplayCounts::operator+=(const ReplayCounts& more) {
  for (const auto& [collective, count] : more.calls) calls[collective] += count;
  for (const auto& [kind, elements] : more.reduced) reduced[kind] += elements;
  other_nans += more.other_nans;
  kernel_launches += more.kernel_launches;
  probes += more.probes;
  return *this;
}

struct Replayer::Simulated {
  std::vector<RankLog> logs;
  Outcome outcome;

  template <class Visit>
  void for_each_step(Visit visit) const {
    for (const RankLog& log : logs) std::ranges::for_each(log.steps, visit);
  }
};

Replayer::Replayer(Workers& workers, Profile::Base backend, Prediction prediction)
    : workers_(workers),
      backend_(backend),
      prediction_(std::move(prediction)),
      live_([this](const ReductionSite& site, Reduction reduction, const auto& terms) {
        ++probes_;
        return workers_.reduce(site, reduction, terms);
      }),
      known_(prediction_.profile.tuning()) {
  if (prediction_.source == Prediction::Source::learned) known_.learned.emplace();
}

Profile Replayer::profile() const { return Profile::tuned(prediction_.profile.base, known_); }

Replayed Replayer::replay(const Mesh& mesh, const std::string& job, const RankBody& body) {
  const int64_t launches_before = workers_.kernel_launches();
  Replayed replayed = predict_and_run(mesh, job, body);
  replayed.counts.other_nans = replayed.comparison.other_nans;
  replayed.counts.kernel_launches = workers_.kernel_launches() - launches_before;
  replayed.counts.probes = std::exchange(probes_, 0);
  return replayed;
}

Replayed Replayer::predict_and_run(const Mesh& mesh, const std::string& job, const RankBody& body) {
  workers_.require(mesh.world_size());
  workers_.limit_groups();
  fit_settings_to_workers();
  Profile profile = prediction_.profile;
  Simulated run = simulate_logged(mesh, profile, body);
  Tuning needed{known_.nccl};
  if (known_.learned) needed.learned.emplace();
  // Other bits may lead a subject to other calls, so this goes on until there is nothing new.
  for (bool first = true;; first = false) {
    if (std::string reason = find_refusal(run); !reason.empty()) {
      return {Replayed::Status::refused, std::move(reason)};
    }
    if (prediction_.source == Prediction::Source::given || (first && run.outcome.stall)) break;
    try {
      if (!probe_for(run, needed)) break;
    } catch (const NoOrderFits& error) {
      return {Replayed::Status::unpredictable, error.what()};
    }
    Profile probed = Profile::tuned(profile.base, needed);
    if (probed == profile) break;
    profile = std::move(probed);
    run = simulate_logged(mesh, profile, body);
  }

  if (run.outcome.stall) return {Replayed::Status::stalls, run.outcome.stall->message};
  const std::vector<Thrown>& thrown = run.outcome.thrown;
  const auto refusal = std::ranges::find_if(thrown, &Thrown::refusal);
  if (refusal != thrown.end()) return {Replayed::Status::refused, refusal->message};

  run.for_each_step([&](const LoggedStep& step) {
    if (step.call) workers_.connect(step.group);
  });
  std::set<int> throwing;
  for (const Thrown& one : thrown) throwing.insert(one.rank);
  std::vector<RankLog> real = workers_.run(mesh, job, throwing);
  Comparison comparison = compare_logs(profile, run.logs, real);

  return {Replayed::Status::compared, "", profile, std::move(comparison), std::move(real),
          count_calls(run.logs)};
}

Replayer::Simulated Replayer::simulate_logged(const Mesh& mesh, const Profile& profile,
                                              const RankBody& body) const {
  Simulated run{std::vector<RankLog>(mesh.world_size())};
  int64_t clock = 0;
  run.outcome = simulate(
      mesh, profile, [&](Rank& rank) { run_logged(rank, body, run.logs[rank.index()], clock); });
  return run;
}

/// A rank that met a refusal on its own would leave the others waiting, so none is sent.
std::string Replayer::find_refusal(const Simulated& run) const {
  std::string_view reason;
  for (size_t rank = 0; rank < run.logs.size(); ++rank) {
    const std::vector<Limitation>& limitations = workers_.infos()[rank].limitations;
    for (const LoggedStep& step : run.logs[rank].steps) {
      for (const DType dtype : step.converted) {
        if (reason.empty())
          reason = find_limitation(limitations, Limitation::Work::quantize, dtype);
      }
      if (!reason.empty() || !step.call || !reduces(step.call->collective)) continue;
      reason = Profile{backend_}.refusal(step.call->input.dtype(), step.call->reduction.op);
      if (reason.empty()) reason = find_limitation(limitations, *step.call, step.group.size());
    }
  }
  return std::string(reason);
}

bool Replayer::probe_for(const Simulated& run, Tuning& needed) {
  const Arithmetic arithmetic = prediction_.profile.arithmetic();
  bool grew = false;
  run.for_each_step([&](const LoggedStep& step) {
    if (!step.call) return;
    const auto site = site_where_order_shows(arithmetic, step.group, *step.call);
    if (!site) return;
    grew |= needed.learned ? needed.learned->try_emplace(*site, order_at(*site)).second
                           : needed.groups.try_emplace(site->group, wiring_of(site->group)).second;
  });
  return grew;
}

const Wiring& Replayer::wiring_of(const Group& group) {
  if (const auto found = known_.groups.find(group); found != known_.groups.end()) {
    return found->second;
  }
  Wiring wiring;
  try {
    wiring = probe_wiring(Profile::tuned(backend_, {known_.nccl}), group, live_);
  } catch (const NoOrderFits&) {
    // A pinned backend that has no ring contradicts the model, which the comparison then shows.
  }
  return known_.groups[group] = std::move(wiring);
}

const LearnedOrder& Replayer::order_at(const ReductionSite& site) {
  if (const auto found = known_.learned->find(site); found != known_.learned->end()) {
    return found->second;
  }
  if (!unpredictable_.contains(site)) {
    try {
      LearnedOrder order = learn_order(prediction_.profile.arithmetic(), site, live_);
      return (*known_.learned)[site] = std::move(order);
    } catch (const NoOrderFits& error) {
      unpredictable_[site] = error.what();
    }
  }
  throw NoOrderFits(unpredictable_[site]);
}

/// The settings that only a running NCCL can tell, where they matter.
void Replayer::fit_settings_to_workers() {
  const std::vector<BackendInfo>& infos = workers_.infos();
  NcclSettings& settings = known_.nccl;
  if (prediction_.source != Prediction::Source::probed) return;
  if (settings.channels > 1) settings.version = infos[0].nccl_version;
  if (settings.algorithm == Algorithm::tree && infos.size() > 1) {
    settings.ranks_per_node = infos[0].gpu_id == infos[1].gpu_id ? 1 : 0;
  }
}

}  // namespace rankcheck
