#include "harness/preflight/answer_json.h"

#include "harness/preflight/figures.h"
#include "reports/case_json.h"

namespace rankcheck::preflight {
namespace {

Json world_json(const Survey& survey, const std::vector<int64_t>& safe, const World& world) {
  Json json = {{"size", world.size},
               {"safe", world.broken == 0},
               {"padding_elements", number_json(world.padding)}};
  if (world.broken == 0) return json;
  json["broken_parameters"] = world.broken;
  for (size_t bit = 0; bit < hazard_names.size(); ++bit) {
    if (world.broken_by[bit] > 0)
      json["hazards"][std::string(hazard_names[bit])] = world.broken_by[bit];
  }
  json["nearest_safe"] = nearest_safe(survey, safe, world.size);
  json["repairable"] = world.repairable;
  return json;
}

Json problem_json(const Problem& problem) {
  const Parameter& parameter = problem.group->parameter;
  Json json = {{"hazard", name(problem.hazard)},
               {"parameters", problem.group->pattern},
               {"count", problem.group->count},
               {"shape", integers_json(parameter.shape)},
               {"placements", {to_string(parameter.fsdp), to_string(parameter.tp)}},
               {"world_sizes", problem.worlds},
               {"detail", problem.detail}};
  if (problem.repair) json["repair"] = to_string(*problem.repair);
  json["id"] = problem.id;
  json["case"] = case_json(problem.small_case);
  return json;
}

}  // namespace

Json answer_json(const Answer& answer) {
  const Totals totals(answer.plan);
  const Job& job = answer.plan.job;
  const std::vector<int64_t> safe = safe_sizes(answer.survey);
  Json json = {{"model",
                {{"parameters", totals.parameters},
                 {"elements", number_json(totals.elements)},
                 {"skipped", answer.plan.skipped},
                 {"tensor_parallel", totals.tp},
                 {"float8", totals.float8},
                 {"muon", totals.muon}}},
               {"tp", job.tp},
               {"replicate", job.replicate},
               {"safe_world_sizes", safe},
               {"worlds", Json::array()},
               {"problems", Json::array()},
               {"unlisted_problems", count_unlisted(answer)}};
  for (const World& world : answer.survey.worlds)
    json["worlds"].push_back(world_json(answer.survey, safe, world));
  for (const Problem& problem : answer.problems) json["problems"].push_back(problem_json(problem));
  if (!answer.repairs.empty()) json["repairs"] = answer.repairs;
  if (answer.other_tp_degrees) json["safe_tp_degrees"] = *answer.other_tp_degrees;
  return json;
}

}  // namespace rankcheck::preflight
