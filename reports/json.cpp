#include "reports/json.h"

#include <cmath>

#include "local_tensor/memory_budget.h"

namespace rankcheck {
namespace {

/// nlohmann's own builder lets the last of two equal keys win, which would hide a mistake.
class StrictBuilder {
 public:
  StrictBuilder(std::string_view text, Json& root) : text_(text), slot_(&root) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  /// Only a number with a minus sign comes here, so 0 is -0.
  bool number_integer(int64_t value) { return value == 0 ? add(-0.0) : add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) {
    spend(value_bytes + value.size());
    return add(value);
  }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return open(Json::value_t::object); }
  bool start_array(size_t /*size*/) { return open(Json::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& key) {
    auto& object = open_.back()->get_ref<Json::object_t&>();
    if (object.size() == max_json_keys)
      throw BadInput("an object exceeds the limit of {} keys", max_json_keys);
    if (object.size() == object.capacity()) grow(object);
    spend(value_bytes + key.size());
    const auto [entry, added] = object.emplace(key, nullptr);
    if (!added) throw BadInput("key \"{:.80}\" is given twice", key);
    slot_ = &entry->second;
    return true;
  }

  [[noreturn]] bool parse_error(size_t position, const std::string& /*token*/,
                                const Json::exception& error) const {
    reject_json(text_, position, error);
  }

 private:
  /// A value is 16 bytes, in a list that grows by doubling, and in another that destroys it.
  static constexpr size_t value_bytes = 6 * sizeof(Json);

  /// Destroying a document allocates, so one that has used up the memory would abort the program.
  void spend(size_t bytes) {
    spent_bytes_ += static_cast<int64_t>(bytes);
    if (spent_bytes_ <= budget_bytes_) return;
    throw BadInput("its values exceed the limit of {} of memory, which is what is free",
                   bytes_text(static_cast<double>(budget_bytes_)));
  }

  /// Left to itself an object would copy all that it holds, since its keys are const.
  void grow(Json::object_t& object) {
    const size_t capacity = std::max<size_t>(8, 2 * object.size());
    spend(capacity * sizeof(Json::object_t::value_type));
    Json::object_t larger;
    larger.reserve(capacity);
    for (auto& [key, value] : object) larger.emplace_back(key, std::move(value));
    object.swap(larger);
  }

  Json& next_slot() {
    spend(value_bytes);
    return !open_.empty() && open_.back()->is_array() ? open_.back()->emplace_back() : *slot_;
  }

  bool add(Json value) {
    next_slot() = std::move(value);
    return true;
  }

  bool open(Json::value_t type) {
    if (open_.size() == max_json_depth)
      throw BadInput("nesting exceeds the limit of {} levels", max_json_depth);
    spend(value_bytes);
    open_.push_back(&(next_slot() = Json(type)));
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::string_view text_;
  Json* slot_;
  SmallVector<Json*, 8> open_;
  int64_t spent_bytes_ = 0;
  int64_t budget_bytes_ = memory_budget_bytes();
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

void require_no_nul(std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    throw BadInput("broken JSON: it has a NUL byte, as UTF-16 does; save it as UTF-8");
}

void reject_json(std::string_view text, size_t position, const Json::exception& error) {
  // The parser's words for these leave the cause to be guessed. It stops at the first wrong byte,
  // which in `nan` is the second, since `null` starts alike.
  constexpr std::string_view special = R"(NaN and infinities go in quotes: "nan", "inf", "-inf")";
  constexpr std::string_view python = "this looks like Python's repr; write it with json.dump";
  constexpr std::array<std::pair<std::string_view, std::string_view>, 10> causes = {
      {{"NaN", special},
       {"an", special},
       {"Inf", special},
       {"inf", special},
       {"'", python},
       {"None", python},
       {"//", "JSON has no comments"},
       {"#", "JSON has no comments"},
       {"```", "remove the Markdown fence"},
       {"<<<<<<<", "it has an unresolved merge conflict"}}};
  constexpr std::string_view blanks = " \t\r\n";
  if (text.find_first_not_of(blanks) == std::string_view::npos) throw BadInput("is empty");
  const std::string_view before = text.substr(0, position - 1);
  const std::string_view rest = text.substr(before.size());
  std::string_view cause;
  for (const auto& [start, meaning] : causes) {
    if (rest.starts_with(start)) cause = meaning;
  }
  if (rest.find_first_of("]}") == 0 &&
      before.substr(0, before.find_last_not_of(blanks) + 1).ends_with(','))
    cause = "remove the comma before it";
  const std::string_view message = error.what();
  throw BadInput("broken JSON: {:.300}{}{}", message.substr(message.find(' ') + 1),
                 cause.empty() ? "" : "; ", cause);
}

Json parse_json(std::string_view text) {
  Json root;
  StrictBuilder builder(text, root);
  require_no_nul(text);
  Json::sax_parse(text.begin(), text.end(), &builder);
  return root;
}

std::string json_text(const Json& json) {
  return json.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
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
  if (unsigned_integer() > max_count) wrong_type("a count");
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
