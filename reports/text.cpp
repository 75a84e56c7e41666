#include "reports/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "properties/seeded.h"
#include "reports/json.h"

namespace rankcheck {

std::string printable(std::string_view text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto code = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F, which are control characters too, are 0xc2 and then that byte.
    if (code == 0xc2 && i + 1 < text.size() &&
        (static_cast<unsigned char>(text[i + 1]) & 0xe0) == 0x80) {
      shown += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[++i]));
    } else if (code < 0x20 || code == 0x7f || (code == '[' && shown.ends_with("##"))) {
      shown += code == '\n' ? "\\n" : fmt::format("\\u{:04x}", code);
    } else {
      shown += text[i];
    }
  }
  return shown;
}

std::string printable_utf8(std::string_view text) {
  return parse_json(json_text(printable(text))).get<std::string>();
}

std::string markup_text(std::string_view text) {
  std::string escaped;
  for (const char letter : printable_utf8(text)) {
    const bool special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    escaped += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
    // XML forbids U+FFFE and U+FFFF.
    if (escaped.ends_with("\xef\xbf\xbe") || escaped.ends_with("\xef\xbf\xbf"))
      escaped.back() = '\xbd';
  }
  return escaped;
}

std::string shell_word(std::string_view text) {
  const auto plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("_-./,:+").find(letter) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), plain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text)
    word += letter == '\'' ? std::string_view("'\\''") : std::string_view(&letter, 1);
  return word + "'";
}

std::string table_text(const Table& table, std::string_view indent) {
  if (table.rows.empty()) return "";
  std::vector<std::vector<std::string>> lines = table.rows;
  lines.insert(lines.begin(), table.columns);
  std::vector<size_t> widths;
  for (std::vector<std::string>& line : lines) {
    widths.resize(std::max(widths.size(), line.size()));
    for (size_t column = 0; column < line.size(); ++column) {
      line[column] = printable(line[column]);
      widths[column] = std::max(widths[column], line[column].size());
    }
  }
  std::string text;
  for (const std::vector<std::string>& line : lines) {
    text += indent;
    for (size_t column = 0; column < line.size(); ++column) {
      text += fmt::format("{:{}}", line[column], column + 1 < line.size() ? widths[column] + 2 : 1);
    }
    text += '\n';
  }
  return text;
}

uint64_t stable_hash(std::string_view text, uint64_t hash) {
  for (const char letter : text) hash = mix64(hash + static_cast<unsigned char>(letter));
  return hash;
}

std::string count_text(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(count), noun, count == 1 ? "" : "s");
}

}  // namespace rankcheck
