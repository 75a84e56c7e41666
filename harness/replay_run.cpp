#include "harness/replay_run.h"

#include "harness/interrupt.h"
#include "harness/recorder.h"
#include "harness/replay/rendezvous.h"
#include "harness/replay_summary.h"
#include "local_tensor/memory_budget.h"
#include "properties/validate.h"
#include "reports/case_json.h"
#include "reports/files.h"
#include "reports/profile_json.h"

namespace rankcheck {
namespace {

/// A case for the workers. Values go as bytes, since as text they would take longer than the run.
std::string job_of(Case given) {
  given.profile = {given.profile.base};
  std::vector<std::vector<Tensor>> values;
  for (Input& input : given.inputs) {
    values.push_back(std::exchange(input.terms, {}));
    input.seed = input.seed.value_or(0);
  }
  return Archive<false>()(json_text(case_json(given)), values).take();
}

RankBody load_job(const Registry& registry, const std::string& job) {
  MessageReader reader(job);
  Case given = read_case(Field(parse_json(reader.read<std::string>())), registry);
  auto values = reader.read<std::vector<std::vector<Tensor>>>();
  for (size_t i = 0; i < values.size(); ++i) {
    given.inputs[i].terms = std::move(values[i]);
    if (!given.inputs[i].terms.empty()) given.inputs[i].seed.reset();
  }
  const Property& property = registry.property(given.property);
  return [&subject = property.subject(given.subject), inputs = prepare_inputs(property, given),
          given](Rank& rank) {
    const auto held = inputs.of_rank(rank.index());
    std::vector<Tensor> tensors;
    for (Placed& placed : subject.run(rank, given, {held.data(), held.size()})) {
      tensors.push_back(std::move(placed.tensor));
    }
    return tensors;
  };
}

WorkerProgram worker_program(const Registry& registry, const ReplaySettings& settings) {
  return {settings.open_backend, settings.options,
          [&registry](const std::string& job) { return load_job(registry, job); }};
}

void throw_if_interrupted() {
  if (interrupt_count() > 0) throw CannotRun("interrupted");
}

std::vector<Socket> launched_ranks(const ReplaySettings& settings) {
  if (!settings.launch) return {};
  return gather_ranks(settings.rendezvous, settings.launch->size, settings.options,
                      throw_if_interrupted);
}

/// As against a recording, the backend's bits are the expected ones.
Finding mismatch_finding(const BackendDifference& difference, Profile::Base backend) {
  Finding found{Kind::backend_mismatch, difference.site,
                fmt::format("on {}, {}", name(backend), difference.message), difference.rank};
  if (const auto& element = difference.element) {
    found.local_index = Shape{element->index};
    found.expected = Element{element->dtype, element->real};
    found.actual = Element{element->dtype, element->simulated};
  }
  return found;
}

class ReplayRun {
 public:
  ReplayRun(const Registry& registry, const ReplaySettings& settings)
      : registry_(registry),
        settings_(settings),
        workers_(worker_program(registry, settings), launched_ranks(settings),
                 throw_if_interrupted),
        replayer_(workers_, settings.backend, settings.prediction),
        recorder_(settings.record, name(settings.backend)) {
    workers_.require(1);
  }

  Report run(const CaseSource& source, CampaignOptions options) {
    options.jobs = 0;
    options.evaluator = [this](const Property& property, const Case& given) {
      return judge(property, given);
    };
    options.shrink_with = [this](const Finding& finding) { return shrinking_evaluator(finding); };
    Report report = run_campaign(registry_, source, options);
    report.profiles.insert(settings_.prediction.profile.base);
    if (!failure_.empty()) report.stop(ExitStatus::cannot_run, "while shrinking: " + failure_);
    try {
      recorder_.flush();
      if (!settings_.saved_profile.empty() && report.trouble().empty()) {
        write_file(settings_.saved_profile, json_text(profile_json(replayer_.profile())) + "\n");
      }
    } catch (const CannotRun& error) {
      report.stop(ExitStatus::cannot_run, error.what());
    }
    totals_.recordings = recorder_.count();
    report.replays.push_back(
        replay_summary(settings_, workers_.infos(), totals_, replayer_.profile()));
    return report;
  }

 private:
  Verdict judge(const Property& property, const Case& given) {
    Verdict verdict = evaluate(property, given);
    if (verdict.skipped() && given.expect.empty()) {
      // What its own profile refuses, this backend may take.
      Case adapted = stripped(given);
      adapted.profile = settings_.prediction.profile;
      verdict = evaluate(property, adapted);
    }
    const auto [sent, replayed] = send(property, given);
    const bool is_twin = sent.subject != given.subject;
    totals_.add(sent.mesh, replayed, is_twin);
    // Its calls match under its own profile, but not with this backend's bits.
    verdict.incomplete = is_twin && !verdict.finding;
    if (replayed.status == Replayed::Status::compared && !settings_.record.empty()) {
      recorder_.add(
          property, sent, replayed,
          describe_backend(settings_, std::span(workers_.infos()).first(replayed.real.size())));
    }
    add_result(sent, replayed, verdict);
    return verdict;
  }

  /// Only a mismatch needs the backend to shrink, and gets it for a limited time.
  Evaluator shrinking_evaluator(const Finding& finding) {
    constexpr std::chrono::seconds time_per_finding(5);
    if (finding.kind != Kind::backend_mismatch) return evaluate;
    return [this, deadline = Clock::now() + time_per_finding](const Property& property,
                                                              const Case& candidate) {
      Verdict verdict;
      if (Clock::now() > deadline || !failure_.empty()) return verdict;
      try {
        const auto [sent, replayed] = send(property, candidate);
        add_result(sent, replayed, verdict);
      } catch (const CannotRun& error) {
        failure_ = error.what();
      }
      return verdict;
    };
  }

  /// Replays the case or, if its calls do not match, its `reference` twin.
  std::pair<Case, Replayed> send(const Property& property, const Case& given) {
    Case sent = stripped(given);
    Replayed replayed = replay(property, sent);
    const auto& subjects = property.subjects();
    const auto twin = std::ranges::find(subjects, Subject::Role::reference, &Subject::role);
    if (replayed.status == Replayed::Status::stalls && twin != subjects.end()) {
      sent.subject = twin->name;
      replayed = replay(property, sent);
    }
    sent.name = given.name;
    return {std::move(sent), std::move(replayed)};
  }

  Replayed replay(const Property& property, const Case& sent) {
    const int size = sent.mesh.world_size();
    if (size > settings_.max_ranks) {
      const bool all_launched = settings_.launch && settings_.launch->size == settings_.max_ranks;
      return {Replayed::Status::too_large,
              fmt::format("it needs {} ranks, and {} {}", size,
                          all_launched ? "the launcher started" : "--max-ranks is",
                          settings_.max_ranks)};
    }
    // Every worker holds the whole case, and what each got back is held here twice.
    const double bytes = (size + 2) * memory_needed_bytes(property, sent);
    if (bytes > static_cast<double>(memory_budget_bytes())) {
      return {Replayed::Status::too_large,
              fmt::format("its workers need about {} of memory", bytes_text(bytes))};
    }
    const std::string job = job_of(sent);
    return replayer_.replay(sent.mesh, job, load_job(registry_, job));
  }

  void add_result(const Case& sent, const Replayed& replayed, Verdict& verdict) const {
    const auto labelled = [&](Finding found) {
      found.cause = Cause::backend;
      found.property = sent.property;
      found.subject = sent.subject;
      return found;
    };
    if (replayed.status != Replayed::Status::compared) {
      verdict.incomplete = true;
      verdict.notes.push_back(labelled(
          {Kind::refused, std::string(name(replayed.status)),
           fmt::format("not replayed on {}: {}", name(settings_.backend), replayed.reason)}));
    } else if (const auto& difference = replayed.comparison.difference) {
      verdict.add(labelled(mismatch_finding(*difference, settings_.backend)));
    }
  }

  const Registry& registry_;
  const ReplaySettings& settings_;
  Workers workers_;
  Replayer replayer_;
  Recorder recorder_;
  ReplayTotals totals_;
  /// Why the workers ended during shrinking.
  std::string failure_;
};

}  // namespace

void serve_replay(const Registry& registry, const ReplaySettings& settings) {
  const Launch& launch = settings.launch.value();
  const Socket coordinator = [&] {
    const InterruptScope interruptible;
    return join_rank_zero(settings.rendezvous, launch.rank, settings.options, throw_if_interrupted);
  }();
  serve_as_worker(coordinator, worker_program(registry, settings), launch.rank, launch.local_rank);
}

Report run_replay(const Registry& registry, const CaseSource& source, CampaignOptions options,
                  const ReplaySettings& settings) {
  Report report;
  try {
    report = ReplayRun(registry, settings).run(source, std::move(options));
  } catch (const CannotRun& error) {
    report.stop(interrupt_count() > 0 ? ExitStatus::interrupted : ExitStatus::cannot_run,
                error.what());
  }
  report.backend = name(settings.backend);
  return report;
}

}  // namespace rankcheck
