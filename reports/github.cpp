#include "reports/github.h"

#include <filesystem>

#include "reports/phrases.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

std::string percent_encoded(std::string_view text, std::string_view special) {
  std::string encoded;
  for (const char letter : text) {
    encoded += special.find(letter) == std::string_view::npos ? std::string(1, letter)
                                                              : fmt::format("%{:02X}", int{letter});
  }
  return encoded;
}

/// `message` is printable, but may have several lines.
std::string annotation(std::string_view title, std::string_view message,
                       const Origin& origin = {}) {
  const auto property = [](std::string_view text) {
    return percent_encoded(printable(text), "%:,");
  };
  std::string place;
  if (std::error_code absent; std::filesystem::is_regular_file(origin.file, absent)) {
    place = fmt::format("file={},line={},",
                        property(std::filesystem::path(origin.file).lexically_normal().string()),
                        std::max<int64_t>(origin.line, 1));
  }
  return fmt::format("::error {}title={}::{}\n", place, property(title),
                     percent_encoded(message, "%\n"));
}

/// A code span, in which not even a mention or a bare address is special.
std::string markdown_code(std::string_view text) {
  constexpr size_t longest = 2000;
  const std::string shown = printable_utf8(text.substr(0, longest));
  std::string fence = "`";
  while (shown.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{0} {1}{2} {0}", fence, shown, text.size() > longest ? "..." : "");
}

}  // namespace

std::string github_annotations(const Report& report) {
  std::string text;
  for (const Entry* entry : report.failing()) {
    text += annotation(entry->finding.id(),
                       printable(entry->finding.message) + "\n" + details_text(*entry),
                       entry->origins[0]);
  }
  for (const Unmet& unmet : report.unmet)
    text += annotation("unmet expect", unmet_text(unmet), unmet.origin);
  for (const Stale& stale : report.stale) {
    text += annotation("stale baseline entry", printable(stale_text(stale)), {0, stale.file});
  }
  if (!report.trouble().empty())
    text += annotation("rankcheck did not finish", printable(report.trouble()));
  return text;
}

std::string markdown_text(const Report& report) {
  constexpr int64_t most_items = 50;
  std::string text = fmt::format("## rankcheck {}\n\n{}. {}.\n\n",
                                 report.exit_status() == ExitStatus::passed ? "passed" : "failed",
                                 counts_text(report.summary), coverage_text(report));
  int64_t items = 0;
  const auto add = [&](std::string_view label, std::initializer_list<std::string_view> lines) {
    if (++items > most_items) return;
    text += fmt::format("- **{}**", label);
    const char* separator = " ";
    for (const std::string_view line : lines) {
      if (!line.empty()) text += std::exchange(separator, "\\\n  ") + markdown_code(line);
    }
    text += '\n';
  };
  if (!report.trouble().empty()) add("stopped", {report.trouble()});
  for (const Entry* entry : report.failing())
    add("new", {entry->finding.id(), entry->finding.message, entry->reproduce});
  for (const Unmet& unmet : report.unmet)
    add("unmet", {origin_text(unmet.origin), unmet_text(unmet)});
  for (const Stale& stale : report.stale) add("stale", {stale_text(stale)});
  for (const auto& [key, entry] : report.entries) {
    if (entry.status == Status::known) add("known", {key.first, entry.reason, entry.link});
  }
  if (items > most_items) text += fmt::format("- and {} more\n", items - most_items);
  for (const std::string& remark : remarks(report))
    text += fmt::format("\n{}\n", markdown_code(remark));
  return text;
}

}  // namespace rankcheck
