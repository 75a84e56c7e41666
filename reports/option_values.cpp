#include "reports/option_values.h"

#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <map>

#include "local_tensor/errors.h"
#include "local_tensor/names.h"

namespace rankcheck {

uint64_t parse_count(std::string_view option, std::string_view text, uint64_t least,
                     uint64_t most) {
  std::string digits = boost::trim_copy(std::string(text));
  const auto separator = [](char letter) { return letter == ',' || letter == '_'; };
  // Only between groups of three, so that a list such as 2,4 is not read as 24.
  for (size_t at = digits.size(); at > 4 && separator(digits[at - 4]); at -= 4)
    digits.erase(at - 4, 1);
  uint64_t count = 0;
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, count);
  if (result.ec != std::errc{} || result.ptr != end || count < least || count > most) {
    throw BadInput("{}: \"{}\" is not a whole number from {} to {}", option, text, least, most);
  }
  return count;
}

std::pair<int64_t, int64_t> parse_interval(std::string_view option, std::string_view text,
                                           int64_t least, int64_t most) {
  if (text.find_first_of(",-:") != std::string_view::npos) {
    throw BadInput("{}: \"{}\" is neither one number nor a range such as 1..64", option, text);
  }
  const size_t dots = text.find("..");
  const uint64_t low = parse_count(option, text.substr(0, dots), least, most);
  return {low, dots == std::string_view::npos
                   ? low
                   : parse_count(option, text.substr(dots + 2), low, most)};
}

Shape parse_sizes(std::string_view option, std::string_view text,
                  const std::map<char, int64_t>& letters) {
  constexpr std::string_view separators = ",x []()";
  Shape sizes;
  for (size_t start = 0;
       (start = text.find_first_not_of(separators, start)) != std::string_view::npos;) {
    const size_t end = text.find_first_of(separators, start);
    const std::string_view word = text.substr(start, end - start);
    const auto letter =
        letters.find(static_cast<char>(std::toupper(static_cast<unsigned char>(word[0]))));
    sizes.push_back(word.size() == 1 && letter != letters.end()
                        ? letter->second
                        : static_cast<int64_t>(parse_count(option, word, 0, INT64_MAX)));
    start = end;
  }
  return sizes;
}

std::chrono::duration<double> parse_duration(std::string_view option, std::string_view text) {
  static const std::map<std::string, double> units = {
      {"ms", 0.001}, {"", 1}, {"s", 1}, {"sec", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
  constexpr double year_seconds = 365 * 86400;
  double amount = 0;
  const char* end = text.data() + text.size();
  const auto unit = units.find(fold_name({std::from_chars(text.data(), end, amount).ptr, end}));
  if (unit == units.end() || !(amount > 0 && amount * unit->second <= year_seconds)) {
    throw BadInput("{}: \"{}\" is not a time such as 500ms, 60s, 5m or 2h, of at most a year",
                   option, text);
  }
  return std::chrono::duration<double>(amount * unit->second);
}

}  // namespace rankcheck
