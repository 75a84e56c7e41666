#include "reports/json.h"

#include <cmath>

namespace rankcheck {
namespace {

/// nlohmann's own builder lets the last of two equal keys win, which would hide a mistake.
class StrictBuilder {
 public:
  explicit StrictBuilder(Json& root) : slot_(&root) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  /// Only a number with a minus sign comes here, so 0 is -0.
  bool number_integer(int64_t value) { return value == 0 ? add(-0.0) : add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(value); }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return open(Json::value_t::object); }
  bool start_array(size_t /*size*/) { return open(Json::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& key) {
    auto& object = open_.back()->get_ref<Json::object_t&>();
    if (object.size() == max_json_keys)
      throw BadInput("an object exceeds the limit of {} keys", max_json_keys);
    if (object.empty()) object.reserve(8);
    const auto [entry, added] = object.emplace(key, nullptr);
    if (!added) throw BadInput("key \"{:.80}\" is given twice", key);
    slot_ = &entry->second;
    return true;
  }

  static bool parse_error(size_t /*position*/, const std::string& token,
                          const Json::exception& error) {
    const std::string_view message = error.what();
    const bool special = token.ends_with('N') || token.ends_with('I') || token.ends_with("na") ||
                         token.ends_with('i');
    throw BadInput("broken JSON: {:.300}{}", message.substr(message.find(' ') + 1),
                   special ? "; NaN and infinities go in quotes: \"nan\", \"inf\", \"-inf\"" : "");
  }

 private:
  Json& next_slot() {
    return !open_.empty() && open_.back()->is_array() ? open_.back()->emplace_back() : *slot_;
  }

  bool add(Json value) {
    next_slot() = std::move(value);
    return true;
  }

  bool open(Json::value_t type) {
    if (open_.size() == max_json_depth)
      throw BadInput("nesting exceeds the limit of {} levels", max_json_depth);
    open_.push_back(&(next_slot() = Json(type)));
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Json* slot_;
  SmallVector<Json*, 8> open_;
};

void append_pretty(const Json& json, size_t indent, std::string& text) {
  const auto structured = [](const Json& item) { return item.is_structured(); };
  if (!json.is_structured() || json.empty() ||
      (json.is_array() && std::none_of(json.begin(), json.end(), structured))) {
    text += json_text(json);
    return;
  }
  text += json.is_array() ? '[' : '{';
  for (auto item = json.begin(); item != json.end(); ++item) {
    text += item == json.begin() ? "\n" : ",\n";
    text.append(indent + 2, ' ');
    if (json.is_object()) text += json_text(item.key()) + ": ";
    append_pretty(*item, indent + 2, text);
  }
  text += '\n';
  text.append(indent, ' ');
  text += json.is_array() ? ']' : '}';
}

}  // namespace

Json parse_json(std::string_view text) {
  Json root;
  StrictBuilder builder(root);
  // The parser takes a NUL for the end of its input, and would drop whatever follows.
  if (text.find('\0') != std::string_view::npos)
    throw BadInput("broken JSON: it has a NUL byte; JSON is UTF-8 text");
  Json::sax_parse(text.begin(), text.end(), &builder);
  return root;
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string pretty_json(const Json& json) {
  std::string text;
  append_pretty(json, 0, text);
  return text + '\n';
}

std::string Field::path() const {
  if (parent_ == nullptr) return "";
  const std::string above = parent_->path();
  if (key_.empty()) return fmt::format("{}[{}]", above, index_);
  return fmt::format("{}{}{}", above, above.empty() ? "" : ".", key_);
}

void Field::complain(std::string_view cause) const {
  throw BadInput("{}{}{}", path(), parent_ == nullptr ? "" : ": ", cause);
}

void Field::wrong_type(std::string_view wanted) const {
  if (json_->is_structured())
    fail("expected {}, not {}", wanted, json_->is_array() ? "a list" : "an object");
  fail("expected {}, not {:.80}", wanted, json_text(*json_));
}

void Field::allow_keys(Names keys) const {
  if (!json_->is_object()) wrong_type("an object");
  for (const auto& [key, value] : json_->get_ref<const Json::object_t&>()) {
    if (std::find(keys.begin(), keys.end(), key) != keys.end()) continue;
    fail("unknown key \"{:.80}\"; {}", key, suggest_name(key, keys));
  }
}

std::optional<Field> Field::find(std::string_view key) const {
  if (!json_->is_object()) wrong_type("an object");
  for (const auto& [name, value] : json_->get_ref<const Json::object_t&>()) {
    if (name == key && !value.is_null()) return Field(value, this, name, 0);
  }
  return std::nullopt;
}

Field Field::at(std::string_view key) const {
  if (std::optional<Field> found = find(key)) return *found;
  fail("key \"{}\" is missing", key);
}

size_t Field::size() const {
  if (!json_->is_array()) wrong_type("a list");
  return json_->size();
}

const std::string& Field::text() const {
  if (!json_->is_string()) wrong_type("a string");
  return json_->get_ref<const std::string&>();
}

bool Field::boolean() const {
  if (!json_->is_boolean()) wrong_type("true or false");
  return json_->get<bool>();
}

int64_t Field::integer() const {
  if (!json_->is_number()) wrong_type("a whole number");
  const auto value = json_->get<double>();
  if (value != std::trunc(value)) wrong_type("a whole number");
  const bool fits = json_->is_number_float()
                        ? std::abs(value) < 0x1p63
                        : !json_->is_number_unsigned() || json_->get<uint64_t>() >> 63 == 0;
  if (!fits) fail("{} overflows 64 bits", json_text(*json_));
  return json_->get<int64_t>();
}

uint64_t Field::unsigned_integer() const {
  if (json_->is_number_unsigned()) return json_->get<uint64_t>();
  if (integer() < 0) wrong_type("a whole number that is not negative");
  return integer();
}

int64_t Field::count() const {
  if (unsigned_integer() > uint64_t{1} << 53) wrong_type("a count");
  return integer();
}

double Field::number() const {
  if (json_->is_number()) return json_->get<double>();
  if (json_->is_string()) {
    // Folding turns a minus sign into an underscore.
    const std::string word = fold_name(text());
    const double sign = word.starts_with('_') ? -1 : 1;
    const std::string_view rest =
        std::string_view(word).substr(sign < 0 || word.starts_with('+') ? 1 : 0);
    if (rest == "nan") return std::numeric_limits<double>::quiet_NaN();
    if (rest == "inf" || rest == "infinity") return sign * HUGE_VAL;
    if (rest == "0" || rest == "0.0") return sign * 0.0;
  }
  wrong_type(R"(a number, "nan", "inf", "-inf" or "-0")");
}

void Field::require_format(int64_t newest) const {
  const Field format = at("format");
  if (format.integer() > newest) {
    format.fail("{} is newer than this rankcheck, which reads up to {}; upgrade it",
                format.integer(), newest);
  }
  if (format.integer() < 1) format.fail("{} is not a format; the first is 1", format.integer());
}

Json number_json(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  if (value == 0 && std::signbit(value)) return "-0";
  if (std::abs(value) <= 0x1p53 && value == std::trunc(value)) return static_cast<int64_t>(value);
  return value;
}

Json integers_json(const Shape& integers) {
  return Json::array_t(integers.begin(), integers.end());
}

}  // namespace rankcheck
