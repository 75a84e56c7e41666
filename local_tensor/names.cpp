#include "local_tensor/names.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i] ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({replaced, row[i] + 1, row[i + 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string fold_name(std::string_view text) {
  std::string folded;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (std::isspace(code) != 0) continue;
    folded += letter == '-' ? '_' : static_cast<char>(std::tolower(code));
  }
  return folded;
}

size_t find_name(std::string_view what, std::string_view text, Names known) {
  auto found = std::find(known.begin(), known.end(), text);
  if (found == known.end()) {
    const std::string folded = fold_name(text);
    found = std::find_if(known.begin(), known.end(),
                         [&](std::string_view name) { return fold_name(name) == folded; });
  }
  if (found == known.end()) {
    throw BadInput("unknown {} \"{:.80}\"; {}", what, text, suggest_name(text, known));
  }
  return static_cast<size_t>(found - known.begin());
}

std::string suggest_name(std::string_view text, Names known) {
  if (known.empty()) return "none is taken here";
  const std::string folded = fold_name(text.substr(0, 80));
  const auto distance = [&](std::string_view name) {
    return edit_distance(folded, fold_name(name));
  };
  const std::string_view nearest = *std::min_element(
      known.begin(), known.end(), [&](auto a, auto b) { return distance(a) < distance(b); });
  if (distance(nearest) > std::min<size_t>(2, nearest.size() / 2)) {
    return fmt::format("known: {}", fmt::join(known, ", "));
  }
  return fmt::format("did you mean \"{}\"? Known: {}", nearest, fmt::join(known, ", "));
}

}  // namespace rankcheck
