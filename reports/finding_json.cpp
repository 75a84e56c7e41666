#include "reports/finding_json.h"

#include "local_tensor/scalar.h"
#include "reports/element_json.h"

namespace rankcheck {
namespace {

Json value_json(const Element& element) {
  const auto [dtype, bits] = element;
  return {{"dtype", name(dtype)},
          {"value", is_nan(dtype, bits) ? Json("nan") : element_json(dtype, bits)},
          {"bits", bits_text(dtype, bits)}};
}

Element read_value(const Field& field) {
  const DType dtype = parse_dtype(field.at("dtype").text());
  return {dtype, read_element(field.at("bits"), dtype)};
}

std::vector<std::string> read_texts(const Field& field) {
  return field.items<std::vector<std::string>>(&Field::text);
}

}  // namespace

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
  for (const auto& [order, result] : finding.orders) {
    json["orders"].push_back({{"order", order}, {"result", value_json(result)}});
  }
  if (!finding.table.rows.empty())
    json["table"] = {{"columns", finding.table.columns}, {"rows", finding.table.rows}};
  return json;
}

Finding read_finding(const Field& field) {
  Finding finding{parse_kind(field.at("kind").text()), field.at("site").text(),
                  field.at("message").text()};
  finding.cause = static_cast<Cause>(find_name("cause", field.at("cause").text(), cause_names));
  finding.property = field.at("property").text();
  finding.subject = field.at("subject").text();
  if (const auto rank = field.find("rank")) finding.rank = static_cast<int>(rank->integer());
  if (const auto index = field.find("local_index")) finding.local_index = index->integers();
  if (const auto index = field.find("global_index")) finding.global_index = index->integers();
  if (const auto value = field.find("expected")) finding.expected = read_value(*value);
  if (const auto value = field.find("actual")) finding.actual = read_value(*value);
  if (const auto orders = field.find("orders")) {
    finding.orders = orders->items<std::vector<OrderResult>>([](const Field& item) {
      return OrderResult{item.at("order").text(), read_value(item.at("result"))};
    });
  }
  if (const auto table = field.find("table")) {
    finding.table = {read_texts(table->at("columns")),
                     table->at("rows").items<decltype(Table::rows)>(read_texts)};
  }
  return finding;
}

}  // namespace rankcheck
