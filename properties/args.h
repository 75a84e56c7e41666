#pragma once

#include <map>
#include <optional>
#include <variant>

#include "local_tensor/errors.h"
#include "local_tensor/placement.h"

namespace rankcheck {

using Integers = std::vector<int64_t>;
using IntegerRows = std::vector<Integers>;

/// A setting's value. A whole number is always held as an integer, however it was written.
using Arg = std::variant<int64_t, double, std::string, DType, Integers, IntegerRows, Placements>;

/// `value` as an Arg: an integer if it is whole, and not -0.
Arg number_arg(double value);

/// One setting that a property takes. Reading, writing and shrinking all follow from this.
struct ArgSpec {
  enum class Type {
    choice,      ///< One of `choices`, plainest first.
    dtype,       ///< Any dtype.
    integer,     ///< A whole number.
    number,      ///< Any number, NaN and infinities too.
    integers,    ///< A whole number, a list of them, or a list of lists.
    mesh_dim,    ///< The index of a mesh dim.
    placements,  ///< Placements for the first input.
  };

  std::string_view name;
  Type type;
  Names choices;
  /// Other spellings, each with the choice that it stands for.
  std::vector<std::pair<std::string_view, std::string_view>> aliases;
};

/// A case's settings, by name. The getters throw BadInput for a value of another type.
class Args {
 public:
  using Map = std::map<std::string, Arg, std::less<>>;

  Args() = default;
  Args(std::initializer_list<Map::value_type> entries) : entries_(entries) {}

  const Map& entries() const { return entries_; }
  Map& entries() { return entries_; }
  bool has(std::string_view name) const { return entries_.contains(name); }
  void set(std::string_view name, Arg value) { entries_[std::string(name)] = std::move(value); }
  void erase(std::string_view name) { entries_.erase(std::string(name)); }

  /// Null if the setting is absent or holds another type.
  template <class T>
  const T* find(std::string_view name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : std::get_if<T>(&found->second);
  }

  template <class T>
  const T& get(std::string_view name) const {
    if (const T* value = find<T>(name)) return *value;
    throw BadInput("args.{}: {}", name, has(name) ? "has the wrong type" : "is missing");
  }

  template <class T>
  T get(std::string_view name, T fallback) const {
    return has(name) ? get<T>(name) : fallback;
  }

  /// An integer or a double, as a double.
  std::optional<double> number(std::string_view name) const;

  /// The enumerator whose entry in `names` the setting holds.
  template <class Enum>
  Enum choice(std::string_view name, Names names, std::optional<Enum> fallback = {}) const {
    if (fallback && !has(name)) return *fallback;
    return static_cast<Enum>(find_name(name, get<std::string>(name), names));
  }

 private:
  Map entries_;
};

}  // namespace rankcheck
