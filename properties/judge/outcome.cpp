#include "properties/judge/outcome.h"

#include <fmt/format.h>

namespace rankcheck {
namespace {

/// The operation that a message such as "amax: ..." starts with, or else the exception's type.
std::string site_of(const Thrown& thrown) {
  const size_t length = thrown.message.find_first_not_of("abcdefghijklmnopqrstuvwxyz_");
  const bool named = length > 0 && length != std::string::npos && thrown.message[length] == ':';
  return named ? thrown.message.substr(0, length) : thrown.type;
}

Finding crash_finding(const Outcome& outcome, int world_size) {
  const auto real = std::find_if(outcome.thrown.begin(), outcome.thrown.end(),
                                 [](const Thrown& thrown) { return !thrown.refusal; });
  const Thrown& first = real != outcome.thrown.end() ? *real : outcome.thrown[0];
  if (first.refusal && std::ssize(outcome.thrown) == world_size) {
    return {Kind::refused, site_of(first), first.message};
  }
  std::vector<std::string> states = rank_states(outcome, world_size);
  RankTable table({"state"});
  for (int rank = 0; rank < world_size; ++rank) table.add(rank, {std::move(states[rank])});
  return {Kind::crash, site_of(first), fmt::format("rank {} throws: {}", first.rank, first.message),
          first.rank, std::move(table).finish(first.rank)};
}

}  // namespace

std::vector<std::string> rank_states(const Outcome& outcome, int world_size) {
  // A mismatch describes only the ranks that met in it.
  const bool partial = outcome.stall && outcome.stall->kind == Stall::Kind::mismatch;
  std::vector<std::string> states(world_size, partial ? "is elsewhere" : "returns");
  if (outcome.stall) {
    for (const RankState& state : outcome.stall->states) states[state.rank] = state.text;
  }
  for (const Thrown& thrown : outcome.thrown) states[thrown.rank] = "throws " + thrown.message;
  return states;
}

std::optional<Finding> judge_outcome(const Outcome& outcome, int world_size) {
  if (!outcome.thrown.empty()) return crash_finding(outcome, world_size);
  if (!outcome.stall) return std::nullopt;
  const Stall& stall = *outcome.stall;
  const bool mismatch = stall.kind == Stall::Kind::mismatch;
  RankTable table({mismatch ? "call" : "state"});
  for (const RankState& state : stall.states) table.add(state.rank, {state.text});
  return Finding{mismatch ? Kind::collective_mismatch : Kind::deadlock,
                 std::string(name(stall.collective)), stall.message, stall.rank,
                 std::move(table).finish(stall.rank)};
}

}  // namespace rankcheck
