#include "reports/grid.h"

#include "local_tensor/mesh.h"
#include "properties/validate.h"

namespace rankcheck {

Shape Grid::Sweep::shape_at(int world, int64_t size) const {
  Shape at = shape;
  std::replace(at.begin(), at.end(), world_dim, int64_t{world});
  std::replace(at.begin(), at.end(), size_dim, size);
  return at;
}

void Grid::add(std::pair<int, int64_t> place, Cell cell) {
  Cell& kept = cells[place];
  add_count(kept.cases, cell.cases);
  add_count(kept.failed, cell.failed);
  kept.empty_shard |= cell.empty_shard;
  kept.failing_ids.merge(cell.failing_ids);
}

Json grid_json(const Grid& grid) {
  Json json = Json::object();
  if (grid.sweep) {
    Json shape = Json::array();
    for (const int64_t length : grid.sweep->shape) {
      shape.push_back(length >= 0 ? Json(length)
                                  : Json(length == Grid::Sweep::size_dim ? "N" : "W"));
    }
    json["sweep"] = {{"shape", std::move(shape)},
                     {"block", grid.sweep->block ? Json(*grid.sweep->block) : Json()},
                     {"left_out", grid.left_out}};
  }
  std::map<std::string_view, size_t> numbers;
  for (const auto& [place, cell] : grid.cells) {
    for (const std::string& id : cell.failing_ids) numbers.emplace(id, 0);
  }
  Json ids = Json::array();
  for (auto& [id, number] : numbers) {
    number = ids.size();
    ids.push_back(id);
  }
  Json cells = Json::array();
  for (const auto& [place, cell] : grid.cells) {
    Json& row =
        cells.emplace_back(Json::array_t{place.first, place.second, cell.cases, cell.failed});
    if (cell.empty_shard || !cell.failing_ids.empty()) row.push_back(cell.empty_shard);
    for (const std::string& id : cell.failing_ids) row.push_back(numbers[id]);
  }
  json["ids"] = std::move(ids);
  json["cells"] = std::move(cells);
  return json;
}

Grid read_grid(const Field& field) {
  Grid grid;
  if (const auto sweep = field.find("sweep")) {
    grid.sweep = {sweep->at("shape").items<Shape>([](const Field& length) {
      if (!length.json().is_string()) return length.count();
      return length.text() == "N" ? Grid::Sweep::size_dim : Grid::Sweep::world_dim;
    })};
    grid.left_out = sweep->at("left_out").count();
    if (const auto block = sweep->find("block"))
      grid.sweep->block = std::max<int64_t>(1, block->count());
  }
  const Field cells = field.at("cells");
  for (size_t i = 0; i < cells.size(); ++i) {
    const Field row = cells.at(i);
    const int64_t world = row.at(0).count();
    if (world < 1 || world > max_ranks) row.at(0).fail("{} is not a world size", world);
    if (grid.sweep) {
      const Shape shape = grid.sweep->shape_at(static_cast<int>(world), row.at(1).count());
      row.blame([&] { validate_shape(shape); });
    }
    Grid::Cell cell{row.at(2).count(), row.at(3).count(), row.size() > 4 && row.at(4).boolean()};
    for (size_t at = 5; at < row.size(); ++at)
      cell.failing_ids.insert(field.at("ids").at(row.at(at).count()).text());
    grid.add({world, row.at(1).count()}, std::move(cell));
  }
  return grid;
}

}  // namespace rankcheck
