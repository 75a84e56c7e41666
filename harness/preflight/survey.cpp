#include "harness/preflight/survey.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <unordered_map>

namespace rankcheck::preflight {
namespace {

/// Parameters with one exposure. Shapes that differ only in dims that nothing divides share it.
struct Cohort {
  Exposure exposure;
  int64_t count = 0;
  /// The elements that one index of the sharded dim stands for, in all of them together.
  double elements_per_index = 0;
  Hazards met;
};

struct KeyHash {
  size_t operator()(const SmallVector<int64_t, 13>& key) const {
    return boost::hash_range(key.begin(), key.end());
  }
};

/// Whether `passes` holds for all items. One that fails moves to the front, since it is likely to
/// fail at the next size too.
template <class Item, class Passes>
bool all_pass(std::vector<const Item*>& items, Passes passes) {
  const auto failing =
      std::ranges::find_if(items, [&](const Item* item) { return !passes(*item); });
  if (failing == items.end()) return true;
  std::rotate(items.begin(), failing, failing + 1);
  return false;
}

bool may_replicate(const Parameter& parameter) {
  constexpr int64_t most_elements = 65536;
  return count_elements(parameter.shape) <= most_elements;
}

void count_effects(std::vector<Cohort>& cohorts, int64_t step, std::vector<World>& worlds) {
  // Parameters by set of hazards and world size, which keeps the innermost loop free of branches.
  std::vector<int64_t> counts(worlds.size() << hazard_names.size());
  std::vector<double> paddings(worlds.size());
  const int64_t first_degree = worlds[0].size / step;
  for (Cohort& cohort : cohorts) {
    for (size_t i = 0; i < worlds.size(); ++i) {
      const auto [hazards, padding] =
          cohort.exposure.effect(first_degree + static_cast<int64_t>(i));
      paddings[i] += static_cast<double>(padding) * cohort.elements_per_index;
      counts[hazards.to_ulong() * worlds.size() + i] += cohort.count;
      cohort.met |= hazards;
    }
  }
  for (size_t i = 0; i < worlds.size(); ++i) worlds[i].padding = paddings[i];
  for (size_t place = worlds.size(); place < counts.size(); ++place) {
    World& world = worlds[place % worlds.size()];
    const Hazards hazards(place / worlds.size());
    world.broken += counts[place];
    for (size_t bit = 0; bit < hazards.size(); ++bit)
      world.broken_by[bit] += hazards[bit] ? counts[place] : 0;
  }
}

void find_safe_neighbours(const std::vector<Cohort>& cohorts, int64_t step, Survey& survey) {
  std::vector<const Cohort*> suspects;
  suspects.reserve(cohorts.size());
  for (const Cohort& cohort : cohorts) suspects.push_back(&cohort);
  const auto nearest = [&](const World& end, int64_t stride) -> std::optional<int64_t> {
    for (int64_t size = end.size + stride; end.broken > 0 && size > 0 && size <= max_ranks;
         size += stride) {
      const auto safe = [&](const Cohort& of) {
        return of.exposure.effect(size / step).hazards.none();
      };
      if (all_pass(suspects, safe)) return size;
    }
    return std::nullopt;
  };
  survey.safe_below = nearest(survey.worlds.front(), -step);
  survey.safe_above = nearest(survey.worlds.back(), step);
}

void find_repairable(const Plan& plan, const std::vector<const Exposure*>& exposures,
                     Survey& survey) {
  std::vector<const ParameterGroup*> suspects;
  for (size_t i = 0; i < plan.groups.size(); ++i) {
    if (exposures[i]->from_tp().any()) return;
    if (survey.met[i].any() && !may_replicate(plan.groups[i].parameter))
      suspects.push_back(&plan.groups[i]);
  }
  for (World& world : survey.worlds) {
    const int64_t degree = world.size / plan.job.step();
    world.repairable =
        world.broken > 0 && all_pass(suspects, [&](const ParameterGroup& group) {
          return exposures[&group - plan.groups.data()]->effect(degree).hazards.none() ||
                 safe_placement(group.parameter, plan.job, world.size);
        });
  }
}

}  // namespace

Survey survey_worlds(const Plan& plan, int64_t low, int64_t high) {
  const Job& job = plan.job;
  Survey survey;
  for (int64_t size = round_up(low, job.step()); size <= high; size += job.step())
    survey.worlds.push_back({size});
  if (survey.worlds.empty()) {
    throw BadInput("--world: must include a multiple of --tp times --replicate, {}; the next is {}",
                   job.step(), round_up(low, job.step()));
  }
  std::vector<Cohort> cohorts;
  std::vector<size_t> cohort_of;
  std::unordered_map<SmallVector<int64_t, 13>, size_t, KeyHash> places;
  cohorts.reserve(plan.groups.size());
  for (const ParameterGroup& group : plan.groups) {
    Exposure exposure(group.parameter, job);
    const auto [place, added] = places.try_emplace(exposure.key(), cohorts.size());
    if (added) cohorts.push_back({std::move(exposure)});
    Cohort& cohort = cohorts[cohort_of.emplace_back(place->second)];
    cohort.count += group.count;
    cohort.elements_per_index +=
        group.elements / static_cast<double>(group.parameter.shape[group.parameter.fsdp.dim]);
  }
  count_effects(cohorts, job.step(), survey.worlds);
  std::vector<const Exposure*> exposures;
  for (const size_t place : cohort_of) {
    survey.met.push_back(cohorts[place].met);
    exposures.push_back(&cohorts[place].exposure);
  }
  find_safe_neighbours(cohorts, job.step(), survey);
  find_repairable(plan, exposures, survey);
  return survey;
}

std::optional<Placement> safe_placement(Parameter parameter, const Job& job, int64_t world) {
  // FSDP's own refusal of uneven shards is not one that a user's code can get round.
  Job strict = job;
  strict.allowed.reset(static_cast<size_t>(Hazard::uneven_inner_dim));
  const auto safe_under = [&](Placement placement) {
    parameter.fsdp = placement;
    return Exposure(parameter, strict).effect(world / job.step()).hazards.none();
  };
  for (int dim = 0; dim < std::ssize(parameter.shape); ++dim) {
    if (safe_under(Placement::shard(dim))) return parameter.fsdp;
  }
  if (may_replicate(parameter) && safe_under(Placement::replicate())) return parameter.fsdp;
  return std::nullopt;
}

std::vector<int64_t> safe_tp_degrees(const Plan& plan) {
  constexpr int largest_degree = 64;
  std::vector<const ParameterGroup*> suspects;
  for (const ParameterGroup& group : plan.groups) {
    if (group.parameter.tp.is_shard()) suspects.push_back(&group);
  }
  std::vector<int64_t> degrees;
  Job job = plan.job;
  for (job.tp = 1; job.tp <= largest_degree; ++job.tp) {
    const auto safe = [&](const ParameterGroup& of) {
      return Exposure(of.parameter, job).from_tp().none();
    };
    if (all_pass(suspects, safe)) degrees.push_back(job.tp);
  }
  return degrees;
}

}  // namespace rankcheck::preflight
