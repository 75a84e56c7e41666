#include "harness/sweep.h"

#include "properties/float8_gather/subjects.h"
#include "properties/validate.h"
#include "reports/case_json.h"

namespace rankcheck {
namespace {

std::optional<int64_t> block_of(const Case& given) {
  if (const auto* block = given.args.find<int64_t>("block")) return *block;
  if (given.property != "float8-gather") return std::nullopt;
  const Recipe recipe = recipe_of(given.args);
  if (recipe.scaling == Scaling::mx) return recipe.block_columns;
  if (recipe.scaling == Scaling::blockwise)
    return std::max(recipe.block_rows, recipe.block_columns);
  return std::nullopt;
}

}  // namespace

Report run_sweep(const Registry& registry, const SweepPlan& plan, const CampaignOptions& options) {
  const int64_t combinations = checked_multiply(plan.worlds.second - plan.worlds.first + 1,
                                                plan.sizes.second - plan.sizes.first + 1);
  if (combinations > max_sweep_cases) {
    throw BadInput("--world and --size: {} combinations exceed the limit of {}", combinations,
                   max_sweep_cases);
  }
  Grid::Sweep sweep{plan.shape};
  Json written = plan.pattern;
  const auto case_in = [&](std::pair<int, int64_t> cell) {
    written["mesh"] = integers_json(Grid::Sweep{plan.mesh}.shape_at(cell.first, cell.second));
    written["inputs"][0]["shape"] = integers_json(sweep.shape_at(cell.first, cell.second));
    return read_case(Field(written), registry);
  };
  // A limit is no reason to leave a combination out, so the largest is held to them first.
  const auto last_world = static_cast<int>(plan.worlds.second);
  under_key("--world", [&] { Mesh(Grid::Sweep{plan.mesh}.shape_at(last_world, 0)); });
  under_key("--shape", [&] { validate_shape(sweep.shape_at(last_world, plan.sizes.second)); });

  std::vector<std::pair<int, int64_t>> cells;
  std::string refusal;
  CaseSource source;
  for (int world = last_world; world >= plan.worlds.first; --world) {
    for (int64_t size = plan.sizes.second; size >= plan.sizes.first; --size) {
      std::optional<Case> given;
      try {
        given = case_in({world, size});
      } catch (const BadInput& error) {
        refusal = error.what();
        continue;
      }
      const Property& property = registry.property(given->property);
      require_memory(property, *given);
      source.largest_drawn_bytes =
          std::max(source.largest_drawn_bytes, memory_needed_bytes(property, *given));
      if (cells.empty()) sweep.block = block_of(*given);
      cells.emplace_back(world, size);
    }
  }
  if (cells.empty()) throw BadInput("no combination is a valid case: {}", refusal);
  std::reverse(cells.begin(), cells.end());
  source.drawn_count = std::ssize(cells);
  source.draw = [&](int64_t number) { return case_in(cells[number]); };
  source.place = [&](int64_t number, Origin& origin) {
    origin.cell = cells[number];
    origin.name = fmt::format("world {}, size {}", cells[number].first, cells[number].second);
  };
  Report report = run_campaign(registry, source, options);
  report.grid.sweep = sweep;
  report.grid.left_out = combinations - source.drawn_count;
  return report;
}

}  // namespace rankcheck
