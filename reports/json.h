#pragma once

// Reading JSON so that every complaint names the key at fault.

#include <nlohmann/json.hpp>
#include <optional>

#include "local_tensor/errors.h"
#include "local_tensor/names.h"
#include "local_tensor/shape.h"

namespace rankcheck {

using Json = nlohmann::ordered_json;

inline constexpr size_t max_json_depth = 128;
inline constexpr size_t max_json_keys = 4096;
/// Every JSON reader holds whole numbers up to this exactly.
inline constexpr int64_t max_count = int64_t{1} << 53;

/// Throws BadInput past `max_count`, since the sum could not be read back.
inline void add_count(int64_t& total, int64_t more) {
  total += more;
  if (total > max_count) throw BadInput("counts add up to more than {}", max_count);
}

/// Throws BadInput for broken JSON, a repeated key, or nesting, an object or memory past the
/// limits.
Json parse_json(std::string_view text);

/// Throws BadInput. The parser takes a NUL for the end of its input, and would drop what follows.
void require_no_nul(std::string_view text);

/// Throws BadInput for what the parser found wrong after it had read `position` bytes of `text`.
[[noreturn]] void reject_json(std::string_view text, size_t position, const Json::exception& error);

/// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& json);

/// For a file that people read: indented, with each list of plain values on one line.
std::string pretty_json(const Json& json);

/// A value and its path in a document. It points at its parent, which must outlive it.
class Field {
 public:
  explicit Field(const Json& root) : json_(&root) {}

  const Json& json() const { return *json_; }

  /// Throws BadInput that starts with the path.
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    complain(fmt::format(format, std::forward<Args>(args)...));
  }

  /// Runs `action`, and puts the path in front of any complaint that it makes.
  template <class Action>
  decltype(auto) blame(Action&& action) const {
    try {
      return action();
    } catch (const BadInput& error) {
      complain(error.what());
    }
  }

  /// Requires an object with no other keys than these.
  void allow_keys(Names keys) const;
  void allow_keys(std::initializer_list<std::string_view> keys) const {
    allow_keys(Names(keys.begin(), keys.size()));
  }
  /// Nothing for a key that is absent or null.
  std::optional<Field> find(std::string_view key) const;
  Field at(std::string_view key) const;

  /// Requires a list.
  size_t size() const;
  Field at(size_t index) const {
    if (index >= size()) fail("needs at least {} items", index + 1);
    return {(*json_)[index], this, {}, index};
  }

  /// `read` applied to each item of a list.
  template <class List, class Read>
  List items(Read&& read) const {
    List list;
    for (size_t index = 0, count = size(); index < count; ++index)
      list.push_back(std::invoke(read, at(index)));
    return list;
  }

  const std::string& text() const;
  std::vector<std::string> texts() const { return items<std::vector<std::string>>(&Field::text); }
  /// What `parse` makes of a string, with the path in front of its complaints.
  template <class Parse>
  decltype(auto) parsed(Parse&& parse) const {
    const std::string& written = text();
    return blame([&]() -> decltype(auto) { return parse(written); });
  }
  /// The enumerator whose name this is. `what` names the enumeration in a complaint.
  template <class Choice>
  Choice choice(std::string_view what, Names names) const {
    return static_cast<Choice>(
        parsed([&](std::string_view written) { return find_name(what, written, names); }));
  }
  bool boolean() const;
  /// Also takes `2.0`.
  int64_t integer() const;
  uint64_t unsigned_integer() const;
  /// From 0 to `max_count`.
  int64_t count() const;
  /// Also takes `"nan"`, `"inf"`, `"-inf"` and `"-0"`.
  double number() const;
  Shape integers() const { return items<Shape>(&Field::integer); }

  /// Requires `format` to be there and no newer than `newest`.
  void require_format(int64_t newest) const;

 private:
  Field(const Json& json, const Field* parent, std::string_view key, size_t index)
      : json_(&json), parent_(parent), key_(key), index_(index) {}

  std::string path() const;
  [[noreturn]] void complain(std::string_view cause) const;
  [[noreturn]] void wrong_type(std::string_view wanted) const;

  const Json* json_;
  const Field* parent_ = nullptr;
  std::string_view key_;
  size_t index_ = 0;
};

/// The inverse of `Field::number`; a whole number is written without a fraction.
Json number_json(double value);

Json integers_json(const Shape& integers);

}  // namespace rankcheck
