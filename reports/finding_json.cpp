#include "reports/finding_json.h"

#include "local_tensor/mesh.h"
#include "local_tensor/scalar.h"
#include "reports/element_json.h"
#include "reports/tree_json.h"

namespace rankcheck {
namespace {

Json value_json(const Element& element) {
  const auto [dtype, bits] = element;
  return {{"dtype", name(dtype)},
          {"value", is_nan(dtype, bits) ? Json("nan") : element_json(dtype, bits)},
          {"bits", bits_text(dtype, bits)}};
}

Element read_value(const Field& field) {
  const DType dtype = field.at("dtype").parsed(parse_dtype);
  return {dtype, read_element(field.at("bits"), dtype)};
}

int read_rank(const Field& field) {
  if (field.count() >= max_ranks) field.fail("{} is not a rank", field.count());
  return static_cast<int>(field.count());
}

Json ranges_json(const std::vector<Range>& ranges) {
  Json list = Json::array();
  for (const auto [start, stop] : ranges) list.push_back({start, stop});
  return list;
}

std::vector<Range> read_ranges(const Field& field) {
  return field.items<std::vector<Range>>([](const Field& pair) {
    return Range{pair.at(0).integer(), pair.at(1).integer()};
  });
}

}  // namespace

Json table_json(const Table& table) { return {{"columns", table.columns}, {"rows", table.rows}}; }

Table read_table(const Field& field) {
  return {field.at("columns").texts(),
          field.at("rows").items<decltype(Table::rows)>(&Field::texts)};
}

Json picture_json(const Picture& picture) {
  Json lanes = Json::array();
  for (const auto& [rank, spans, padding] : picture.lanes) {
    lanes.push_back({{"rank", rank}, {"spans", ranges_json(spans)}, {"padding", padding}});
  }
  return {{"title", picture.title},
          {"length", picture.length},
          {"lanes", std::move(lanes)},
          {"gaps", ranges_json(picture.gaps)},
          {"overlaps", ranges_json(picture.overlaps)}};
}

Picture read_picture(const Field& field) {
  const auto lane = [](const Field& item) {
    return Picture::Lane{read_rank(item.at("rank")), read_ranges(item.at("spans")),
                         item.at("padding").integer()};
  };
  return {field.at("title").text(), field.at("length").integer(),
          field.at("lanes").items<std::vector<Picture::Lane>>(lane), read_ranges(field.at("gaps")),
          read_ranges(field.at("overlaps"))};
}

Json finding_json(const Finding& finding) {
  Json json = {{"id", finding.id()},           {"kind", name(finding.kind)},
               {"cause", name(finding.cause)}, {"property", finding.property},
               {"subject", finding.subject},   {"site", finding.site},
               {"message", finding.message}};
  if (finding.rank) json["rank"] = *finding.rank;
  if (finding.local_index) json["local_index"] = integers_json(*finding.local_index);
  if (finding.global_index) json["global_index"] = integers_json(*finding.global_index);
  if (finding.expected) json["expected"] = value_json(*finding.expected);
  if (finding.actual) json["actual"] = value_json(*finding.actual);
  for (const auto& [order, result, tree] : finding.orders) {
    json["orders"].push_back(
        {{"order", order}, {"result", value_json(result)}, {"merges", tree_json(tree)}});
  }
  if (!finding.table.rows.empty()) json["table"] = table_json(finding.table);
  return json;
}

Finding read_finding(const Field& field) {
  Finding finding{field.at("kind").parsed(parse_kind), field.at("site").text(),
                  field.at("message").text()};
  finding.cause = field.at("cause").choice<Cause>("cause", cause_names);
  finding.property = field.at("property").text();
  finding.subject = field.at("subject").text();
  if (const auto rank = field.find("rank")) finding.rank = read_rank(*rank);
  if (const auto index = field.find("local_index")) finding.local_index = index->integers();
  if (const auto index = field.find("global_index")) finding.global_index = index->integers();
  if (const auto value = field.find("expected")) finding.expected = read_value(*value);
  if (const auto value = field.find("actual")) finding.actual = read_value(*value);
  if (const auto orders = field.find("orders")) {
    finding.orders = orders->items<std::vector<OrderResult>>([](const Field& item) {
      return OrderResult{item.at("order").text(), read_value(item.at("result")),
                         read_tree(item.at("merges"))};
    });
  }
  if (const auto table = field.find("table")) finding.table = read_table(*table);
  return finding;
}

}  // namespace rankcheck
