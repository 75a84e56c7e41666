#include "harness/preflight/preflight.h"

#include <algorithm>

#include "harness/preflight/answer_json.h"
#include "harness/preflight/answer_text.h"

namespace rankcheck::preflight {
namespace {

std::string detail_of(Hazard hazard, const Parameter& parameter, const Split& split,
                      int64_t parts) {
  const int64_t length = split.length();
  const int64_t first = torch_chunk(length, parts, 0).length();
  const int64_t holders = ceil_divide(length, first);
  const int64_t last = torch_chunk(length, parts, holders - 1).length();
  const int dim = (split.by_tp ? parameter.tp : parameter.fsdp).dim;
  const std::string_view step = split.by_tp                     ? " by tp"
                                : length < parameter.shape[dim] ? " after tp"
                                                                : "";
  std::string text = fmt::format("dim {}{}: {} = {} x {}", dim, step, length,
                                 last == first ? holders : holders - 1, first);
  if (last != first) text += fmt::format(" + {}", last);
  if (holders < parts) text += fmt::format(", {} empty", parts - holders);
  if (hazard != Hazard::cut_block) return text;
  const int64_t tile = split.tiling.tile[0];
  return text + (tile < length ? fmt::format(", in blocks of {}", tile) : ", with one scale");
}

/// Runs the first of these that is quick and fails: the dim as it is; the dim less whole rounds of
/// blocks, which leaves the shard edges where they were within a block; a few indices on two ranks.
/// The two parts of a cut block can get one scale by chance, but not in those last cases.
void confirm(const Registry& registry, const Job& job, const Split& split, int64_t parts,
             Problem& problem) {
  constexpr int64_t longest = 4096;
  constexpr int64_t most_parts = 128;
  const int64_t round = parts * std::min(split.tiling.tile[0], longest);
  const std::array<std::pair<int64_t, int64_t>, 5> sizes = {
      {{split.length(), parts}, {round + split.length() % round, parts}, {2, 2}, {3, 2}, {1, 2}}};
  for (const auto& [length, ranks] : sizes) {
    if (length > longest || ranks > most_parts) continue;
    Case small = hazard_case(problem.hazard, problem.group->parameter, job, split, length, ranks);
    if (const auto finding = evaluate(registry.property(small.property), small).finding) {
      problem.small_case = std::move(small);
      problem.id = finding->id();
      return;
    }
  }
  invariant(false, "a hazard's subject fails on its small case");
}

Problem problem_of(const Registry& registry, const Answer& answer, const ParameterGroup& group,
                   Hazard hazard) {
  const Job& job = answer.plan.job;
  const Exposure exposure(group.parameter, job);
  Problem problem{&group, hazard};
  for (const World& world : answer.survey.worlds) {
    if (exposure.effect(world.size / job.step()).hazards[static_cast<size_t>(hazard)])
      problem.worlds.push_back(world.size);
  }
  const int64_t degree = problem.worlds[0] / job.step();
  const Split& split = exposure.culprit(hazard, degree);
  const int64_t parts = split.by_tp ? job.tp : degree;
  problem.detail = detail_of(hazard, group.parameter, split, parts);
  problem.repair = safe_placement(group.parameter, job, problem.worlds[0]);
  confirm(registry, job, split, parts, problem);
  return problem;
}

/// A case of the report is a world size, and its tensor is the whole model.
void count_worlds(const Answer& answer, Report& report) {
  double elements = 0;
  for (const ParameterGroup& group : answer.plan.groups) elements += group.elements;
  const auto size = std::bit_ceil(static_cast<uint64_t>(std::min(elements, 0x1p62)));
  report.summary = {};
  report.grid = {};
  for (const World& world : answer.survey.worlds) {
    const int64_t failed = world.broken > 0 ? 1 : 0;
    const bool empty = world.broken_by[static_cast<size_t>(Hazard::empty_shard)] > 0;
    report.summary += {.cases = 1,
                       .passed = 1 - failed,
                       .failed = failed,
                       .uneven = world.padding > 0 ? 1 : 0,
                       .empty_shard = empty ? 1 : 0};
    report.grid.add({world.size, size}, {1, failed});
  }
}

/// The world sizes at which problems of one hazard arise. Unlisted ones count towards each finding.
std::set<int64_t> worlds_of(const Answer& answer, const std::vector<const Problem*>& problems) {
  const auto bit = static_cast<size_t>(problems[0]->hazard);
  std::set<int64_t> sizes;
  for (const Problem* problem : problems)
    sizes.insert(problem->worlds.begin(), problem->worlds.end());
  for (const World& world : answer.survey.worlds) {
    if (answer.unlisted[bit] > 0 && world.broken_by[bit] > 0) sizes.insert(world.size);
  }
  return sizes;
}

}  // namespace

Answer answer_for(const Registry& registry, const Plan& plan, int64_t low, int64_t high) {
  Answer answer{plan, survey_worlds(plan, low, high)};
  const Survey& survey = answer.survey;
  for (size_t bit = 0; bit < hazard_names.size(); ++bit) {
    // An empty shard has one subject for float8 weights and one for the rest. Each needs its
    // finding.
    const bool two_subjects = static_cast<Hazard>(bit) == Hazard::empty_shard;
    std::array<size_t, 2> counts{};
    for (size_t i = 0; i < plan.groups.size(); ++i) {
      if (!survey.met[i][bit]) continue;
      if (++counts[two_subjects && plan.groups[i].parameter.float8 ? 1 : 0] > Answer::max_listed) {
        ++answer.unlisted[bit];
        continue;
      }
      answer.problems.push_back(
          problem_of(registry, answer, plan.groups[i], static_cast<Hazard>(bit)));
    }
  }
  const World& first = survey.worlds[0];
  for (size_t i = 0; survey.worlds.size() == 1 && first.repairable && i < plan.groups.size(); ++i) {
    if (survey.met[i].none()) continue;
    const ParameterGroup& group = plan.groups[i];
    answer.repairs.push_back(
        group.pattern + "=" +
        to_string(safe_placement(group.parameter, plan.job, first.size).value()));
  }
  const auto broken_by_tp = [&](const ParameterGroup& group) {
    return group.parameter.tp.is_shard() && Exposure(group.parameter, plan.job).from_tp().any();
  };
  if (std::ranges::any_of(plan.groups, broken_by_tp))
    answer.other_tp_degrees = safe_tp_degrees(plan);
  return answer;
}

std::vector<LoadedCase> small_cases(const Answer& answer, const std::string& model) {
  std::vector<LoadedCase> cases;
  cases.reserve(answer.problems.size());
  for (const Problem& problem : answer.problems)
    cases.push_back({problem.small_case, {std::ssize(cases), model, 0, problem.group->pattern}});
  return cases;
}

void restate(const Answer& answer, size_t rows, Report& report) {
  for (auto& [key, entry] : report.entries) {
    std::vector<const Problem*> problems;
    for (const Problem& problem : answer.problems) {
      if (problem.id == key.first) problems.push_back(&problem);
    }
    if (problems.empty()) continue;
    if (!entry.shrunk) entry.shrunk = entry.finding;
    const Finding& ran = *entry.shrunk;
    const Hazard hazard = problems[0]->hazard;
    entry.finding = {.kind = ran.kind,
                     .site = ran.site,
                     .message = fmt::format("{}: {}", name(hazard), describe(hazard)),
                     .table = problem_table(answer, problems, rows),
                     .cause = ran.cause,
                     .property = ran.property,
                     .subject = ran.subject};
    const std::set<int64_t> sizes = worlds_of(answer, problems);
    entry.count = std::ssize(sizes);
    entry.origins.resize(1);
    entry.origins[0].name = fmt::format("world size {}", *sizes.begin());
  }
  count_worlds(answer, report);
  report.extra["preflight"] = answer_json(answer);
  // No hazard depends on how a backend reduces.
  report.profiles.clear();
}

}  // namespace rankcheck::preflight
