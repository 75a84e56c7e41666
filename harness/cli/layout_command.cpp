#include "harness/cli/commands.h"
#include "properties/validate.h"
#include "reports/option_values.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

struct LayoutArguments {
  std::string shape;
  std::string mesh;
  std::string placements;
  bool json = false;
};

std::vector<Layout> all_layouts(const Shape& shape, const Mesh& mesh,
                                const Placements& placements) {
  constexpr size_t most_ranges = size_t{1} << 22;
  std::vector<Layout> layouts;
  size_t ranges = 0;
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    for (const Ranges& held :
         layouts.emplace_back(local_layout(shape, mesh, placements, rank)).ranges) {
      ranges += held.size();
    }
    if (ranges > most_ranges)
      throw BadInput("--placements: the layout exceeds the limit of {} ranges", most_ranges);
  }
  return layouts;
}

Json layouts_json(const std::vector<Layout>& layouts) {
  Json ranks = Json::array();
  for (const Layout& layout : layouts) {
    Json dims = Json::array();
    for (const Ranges& held : layout.ranges) {
      Json& list = dims.emplace_back(Json::array());
      for (const Range& range : held) list.push_back({range.start, range.stop});
    }
    ranks.push_back({{"shape", integers_json(layout.shape)},
                     {"offset", integers_json(layout.offset)},
                     {"ranges", std::move(dims)}});
  }
  return {{"ranks", std::move(ranks)}};
}

std::string held_text(const Layout& layout) {
  if (count_elements(layout.shape) == 0) return "nothing";
  std::vector<std::string> dims;
  for (const Ranges& held : layout.ranges) {
    std::vector<std::string> slices;
    for (const Range& range : held) slices.push_back(fmt::format("{}:{}", range.start, range.stop));
    dims.push_back(fmt::to_string(fmt::join(slices, " + ")));
  }
  return fmt::format("[{}]", fmt::join(dims, ", "));
}

void run_layout(const LayoutArguments& arguments) {
  const Shape shape = parse_sizes("--shape", arguments.shape);
  under_key("--shape", [&] { count_elements(shape); });
  const Shape sizes = parse_sizes("--mesh", arguments.mesh);
  const Mesh mesh = under_key("--mesh", [&] { return Mesh(sizes); });
  const Placements placements = under_key("--placements", [&] {
    return resolve_placements(parse_placements(arguments.placements), mesh, shape);
  });
  const std::vector<Layout> layouts = all_layouts(shape, mesh, placements);
  if (arguments.json) return fmt::print("{}\n", json_text(layouts_json(layouts)));
  Table table{{"rank", "coordinate", "shape", "offset", "holds"}};
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    const Layout& layout = layouts[rank];
    table.rows.push_back({fmt::to_string(rank), to_string(unravel(rank, sizes)),
                          to_string(layout.shape), to_string(layout.offset), held_text(layout)});
  }
  fmt::print("{}", table_text(table, ""));
}

}  // namespace

void add_layout_command(CLI::App& app, Session& /*session*/) {
  const auto arguments = std::make_shared<LayoutArguments>();
  CLI::App& command = *app.add_subcommand("layout", "Show which elements each rank holds");
  command.add_option("--shape", arguments->shape, "Such as 5,3")->type_name("SIZES")->required();
  command.add_option("--mesh", arguments->mesh, "Such as 2,2")->type_name("SIZES")->required();
  command.add_option("--placements", arguments->placements, "Such as 'Shard(0),Shard(1)'")
      ->type_name("LIST")
      ->required();
  command.add_flag("--json", arguments->json, "Print JSON");
  command.callback([arguments] { run_layout(*arguments); });
}

}  // namespace rankcheck
