#include <random>

#include "reports/json.h"
#include "tests/fuzz/readers.h"

namespace rankcheck::fuzzing {
namespace {

void collect_values(Json& json, std::vector<Json*>& values) {
  values.push_back(&json);
  if (!json.is_structured()) return;
  for (Json& item : json) collect_values(item, values);
}

const Json& edge_values() {
  static const Json values = parse_json(R"([
    0, 1, 2, 3, 5, 8, 9, 17, 64, 65, -1, -2, 0.5, -0.0, 1e308, 16384, 16385, 65537,
    2147483647, 2147483648, -2147483649, 4294967296, 4294967297, 9007199254740992,
    9223372036854775807, -9223372036854775808, 18446744073709551615,
    null, true, "", "nan", "-inf", "0x7f", "N", "W", [], {}, [[]], [0], [1, 1]])");
  return values;
}

void change_one_value(Json& root, std::minstd_rand& random) {
  std::vector<Json*> values;
  collect_values(root, values);
  const auto below = [&](size_t count) { return random() % count; };
  Json& value = *values[below(values.size())];
  if (value.is_structured() && !value.empty() && below(4) != 0) {
    const auto item = std::next(value.begin(), static_cast<ptrdiff_t>(below(value.size())));
    if (value.is_array() && below(2) == 0) return value.push_back(Json(*item));
    value.erase(item);
  } else {
    value =
        below(4) == 0 ? *values[below(values.size())] : edge_values()[below(edge_values().size())];
  }
}

}  // namespace

std::optional<std::string> mutate_json(std::string_view bytes, uint32_t seed) {
  uint64_t length = 0;
  const bool has_length = bytes.size() > sizeof length && bytes[sizeof length - 1] == 0;
  Json root;
  try {
    root = parse_json(bytes.substr(has_length ? sizeof length : 0));
  } catch (const BadInput&) {
    return std::nullopt;
  }
  std::minstd_rand random(seed);
  change_one_value(root, random);
  std::string text = json_text(root);
  length = text.size();
  if (has_length) text.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  return text;
}

}  // namespace rankcheck::fuzzing
