#include "properties/illustrate.h"

#include "properties/judge/outcome.h"

namespace rankcheck {
namespace {

void add_pictures(const std::string& label, const Shape& shape, const Mesh& mesh,
                  const Placements& placements, std::vector<Picture>& pictures) {
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    const auto shards = [dim](const Placement& placement) { return placement.shards(dim); };
    if (std::none_of(placements.begin(), placements.end(), shards)) continue;
    Picture& picture = pictures.emplace_back(Picture{
        fmt::format("{} {} under {}, dim {}", label, to_string(shape), to_string(placements), dim),
        shape[dim]});
    const int64_t longest = local_layout(shape, mesh, placements, 0).shape[dim];
    for (int rank = 0; rank < mesh.world_size(); ++rank) {
      if (!Picture::shows(rank, mesh.world_size())) continue;
      const Layout layout = local_layout(shape, mesh, placements, rank);
      const Ranges& held = layout.ranges[dim];
      picture.lanes.push_back(
          {rank,
           {held.data(), held.data() + std::min(held.size(), Picture::max_spans)},
           longest - layout.shape[dim]});
    }
  }
}

std::string step_text(const TraceEntry& entry) {
  std::string text(name(entry.collective));
  if (reduces(entry.collective)) text += fmt::format("({})", name(entry.reduction.op));
  if (entry.collective != Collective::barrier)
    text += fmt::format(" of {} {}", entry.count, name(entry.dtype));
  return fmt::format("{} among {}", text, ranks_text(entry.group.ranks()));
}

}  // namespace

std::vector<Picture> placement_pictures(const Case& given) {
  constexpr size_t most_inputs = 3;
  std::vector<Picture> pictures;
  for (size_t i = 0; i < std::min(given.inputs.size(), most_inputs); ++i) {
    const Input& input = given.inputs[i];
    add_pictures(given.inputs.size() == 1 ? "input" : fmt::format("input {}", i), input.shape,
                 given.mesh, input.placements, pictures);
  }
  for (const auto& [key, arg] : given.args.entries()) {
    const auto* placements = std::get_if<Placements>(&arg);
    if (placements != nullptr)
      add_pictures("output", given.inputs[0].shape, given.mesh, *placements, pictures);
  }
  return pictures;
}

Table timeline(const Outcome& outcome, int world_size) {
  constexpr size_t most_steps = 6;
  // Newest first.
  std::vector<std::vector<std::string>> steps(world_size);
  size_t longest = 0;
  for (auto entry = outcome.trace.rbegin(); entry != outcome.trace.rend(); ++entry) {
    std::string text;
    for (const int rank : entry->group.ranks()) {
      if (steps[rank].size() == most_steps) continue;
      if (text.empty()) text = step_text(*entry);
      steps[rank].push_back(text);
      longest = std::max(longest, steps[rank].size());
    }
  }
  if (longest == 0 && outcome.finished()) return {};
  const std::vector<std::string> states = rank_states(outcome, world_size);
  std::vector<std::string> columns(longest, "completed");
  columns.emplace_back("then");
  RankTable table(std::move(columns));
  for (int rank = 0; rank < world_size; ++rank) {
    steps[rank].resize(longest);
    std::reverse(steps[rank].begin(), steps[rank].end());
    steps[rank].push_back(states[rank]);
    table.add(rank, std::move(steps[rank]));
  }
  return std::move(table).finish(outcome.stall ? outcome.stall->rank : 0);
}

}  // namespace rankcheck
