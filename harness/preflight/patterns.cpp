#include "harness/preflight/patterns.h"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <map>
#include <optional>

#include "local_tensor/errors.h"

namespace rankcheck::preflight {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Digits that stand for a number and would be written the same way again.
std::optional<int64_t> plain_number(std::string_view text) {
  constexpr size_t most_digits = 18;
  if (text.empty() || text.size() > most_digits || (text.size() > 1 && text[0] == '0') ||
      !std::ranges::all_of(text, is_digit)) {
    return std::nullopt;
  }
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// The run of digits that starts at `first`; empty in the middle of one.
std::string_view digits_at(std::string_view name, size_t first) {
  if (first > 0 && is_digit(name[first - 1])) return {};
  size_t stop = first;
  while (stop < name.size() && is_digit(name[stop])) ++stop;
  return name.substr(first, stop - first);
}

/// For each place in a skeleton, the numbers that may stand there.
using NumberSets = std::vector<std::vector<int64_t>>;

/// Sorted tuples, from position `place` on, as a union of products that do not overlap.
std::vector<NumberSets> as_products(std::span<const Shape> tuples, size_t place) {
  if (place == tuples[0].size()) return {NumberSets(place)};
  std::map<NumberSets, std::vector<int64_t>> heads_by_tail;
  while (!tuples.empty()) {
    const int64_t head = tuples[0][place];
    const auto others =
        std::ranges::find_if(tuples, [&](const Shape& tuple) { return tuple[place] != head; });
    for (NumberSets& tail : as_products({tuples.begin(), others}, place + 1))
      heads_by_tail[std::move(tail)].push_back(head);
    tuples = {others, tuples.end()};
  }
  std::vector<NumberSets> products;
  for (auto& [tail, heads] : heads_by_tail) products.emplace_back(tail)[place] = std::move(heads);
  return products;
}

}  // namespace

std::string numbers_text(std::span<const int64_t> numbers, std::string_view separator) {
  std::string text;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    if (last == first + 1) last = first;
    if (first > 0) text += separator;
    text += std::to_string(numbers[first]);
    if (last > first) text += ".." + std::to_string(numbers[last]);
  }
  return text;
}

NamePattern::NamePattern(std::string_view text) : text_(text) {
  bool in_word = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool was_in_word = std::exchange(in_word, false);
    if (text[i] == '*' || text[i] == '?') {
      parts_.push_back({text[i] == '*' ? Part::Kind::any_text : Part::Kind::any_byte});
    } else if (text[i] == '{') {
      const size_t close = text.find('}', i);
      if (close == std::string_view::npos) throw BadInput("\"{}\" has a {{ with no }}", text);
      add_choice(text.substr(i + 1, close - i - 1));
      i = close;
    } else {
      if (!was_in_word) parts_.push_back({Part::Kind::choice, {""}});
      if (text[i] == '\\' && i + 1 < text.size()) ++i;
      parts_.back().words[0] += text[i];
      in_word = true;
    }
  }
}

void NamePattern::add_choice(std::string_view items) {
  if (items.find_first_of("*?{\\") != std::string_view::npos) {
    throw BadInput(
        "\"{}\": braces hold plain words and numbers; give the option once for each pattern",
        text_);
  }
  Part& part = parts_.emplace_back();
  for (size_t first = 0; first <= items.size();) {
    const std::string written(items.substr(first, items.find(',', first) - first));
    first += written.size() + 1;
    const std::string item = boost::trim_copy(written);
    const size_t dots = item.find("..");
    const auto low = plain_number(item.substr(0, dots));
    const auto high = dots == std::string_view::npos ? low : plain_number(item.substr(dots + 2));
    if (low && high) {
      part.numbers.push_back({*low, *high + 1});
    } else {
      part.words.emplace_back(item);
    }
  }
}

bool NamePattern::matches(std::string_view name) const {
  // The lengths, ascending, of the starts of the name that the parts so far can match.
  SmallVector<size_t, 128> reached = {0};
  SmallVector<size_t, 128> next;
  for (const Part& part : parts_) {
    next.clear();
    for (size_t at = reached[0]; part.kind == Part::Kind::any_text && at <= name.size(); ++at)
      next.push_back(at);
    for (const size_t at : reached) {
      if (part.kind == Part::Kind::any_byte && at < name.size()) next.push_back(at + 1);
      for (const std::string& word : part.words) {
        if (name.substr(at).starts_with(word)) next.push_back(at + word.size());
      }
      const std::string_view run = part.numbers.empty() ? "" : digits_at(name, at);
      const std::optional<int64_t> number = plain_number(run);
      const auto holds = [&](const Range& of) { return of.start <= *number && *number < of.stop; };
      if (number && std::ranges::any_of(part.numbers, holds)) next.push_back(at + run.size());
    }
    if (next.empty()) return false;
    std::sort(next.begin(), next.end());
    reached.assign(next.begin(), std::unique(next.begin(), next.end()));
  }
  return reached.back() == name.size();
}

NumberedName::NumberedName(std::string_view name) {
  constexpr size_t most_numbers = 8;
  for (size_t i = 0; i < name.size(); ++i) {
    const std::string_view run = digits_at(name, i);
    const std::optional<int64_t> number = run.empty() ? std::nullopt : plain_number(run);
    if (number && numbers.size() < most_numbers) {
      numbers.push_back(*number);
      skeleton += '*';
      i += run.size() - 1;
      continue;
    }
    if (name[i] == '*' || name[i] == '?' || name[i] == '{' || name[i] == '\\') skeleton += '\\';
    skeleton += name[i];
  }
}

std::vector<FoldedNames> fold_numbers(std::string_view skeleton, std::vector<Shape> numbers) {
  std::sort(numbers.begin(), numbers.end());
  std::vector<FoldedNames> folded;
  for (const NumberSets& sets : as_products(numbers, 0)) {
    auto& [pattern, count] = folded.emplace_back(FoldedNames{"", 1});
    auto set = sets.begin();
    for (size_t i = 0; i < skeleton.size(); ++i) {
      if (skeleton[i] == '*') {
        const std::string text = numbers_text(*set, ",");
        pattern += set->size() == 1 ? text : "{" + text + "}";
        count *= std::ssize(*set++);
        continue;
      }
      if (skeleton[i] == '\\') pattern += skeleton[i++];
      pattern += skeleton[i];
    }
  }
  return folded;
}

}  // namespace rankcheck::preflight
