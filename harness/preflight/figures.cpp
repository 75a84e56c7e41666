#include "harness/preflight/figures.h"

#include <algorithm>
#include <numeric>

namespace rankcheck::preflight {
namespace {

template <class Keep>
std::vector<int64_t> sizes_where(const Survey& survey, Keep keep) {
  std::vector<int64_t> sizes;
  for (const World& world : survey.worlds) {
    if (std::invoke(keep, world)) sizes.push_back(world.size);
  }
  return sizes;
}

}  // namespace

Totals::Totals(const Plan& plan) {
  for (const ParameterGroup& group : plan.groups) {
    parameters += group.count;
    elements += group.elements;
    tp += group.parameter.tp.is_shard() ? group.count : 0;
    float8 += group.parameter.float8 ? group.count : 0;
    muon += group.parameter.muon ? group.count : 0;
  }
}

int64_t count_unlisted(const Answer& answer) {
  return std::reduce(answer.unlisted.begin(), answer.unlisted.end());
}

std::vector<int64_t> safe_sizes(const Survey& survey) {
  return sizes_where(survey, [](const World& world) { return world.broken == 0; });
}

std::vector<int64_t> repairable_sizes(const Survey& survey) {
  return sizes_where(survey, &World::repairable);
}

std::vector<int64_t> nearest_safe(const Survey& survey, const std::vector<int64_t>& safe,
                                  int64_t size) {
  const auto above = std::ranges::upper_bound(safe, size);
  std::vector<int64_t> sizes;
  for (const std::optional<int64_t>& near :
       {above == safe.begin() ? survey.safe_below : *(above - 1),
        above == safe.end() ? survey.safe_above : *above}) {
    if (near) sizes.push_back(*near);
  }
  return sizes;
}

}  // namespace rankcheck::preflight
