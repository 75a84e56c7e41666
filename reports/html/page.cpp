#include "reports/html/page.h"

#include "reports/html/figures.h"
#include "reports/html/style.h"
#include "reports/phrases.h"
#include "reports/report_json.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

std::string paragraph(std::string_view text, std::string_view style = "") {
  return text.empty() ? "" : fmt::format("<p class=\"{}\">{}</p>\n", style, markup_text(text));
}

std::string table_figure(const Table& table, std::string_view style, std::string_view caption) {
  if (table.rows.empty()) return "";
  const auto row_of = [](const std::vector<std::string>& cells, std::string_view tag) {
    std::string row = "<tr>";
    for (const std::string& cell : cells)
      row += fmt::format("<{0}>{1}</{0}>", tag, markup_text(cell));
    return row + "</tr>";
  };
  std::string rows = row_of(table.columns, "th");
  for (const std::vector<std::string>& cells : table.rows) rows += row_of(cells, "td");
  return fmt::format("<figure class=\"{}\"><figcaption>{}</figcaption><table>{}</table></figure>\n",
                     style, caption, rows);
}

std::string code_block(std::string_view text) {
  std::string lines;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    lines += (start > 0 ? "\n" : "") + markup_text(text.substr(start, end - start));
  }
  return text.empty() ? "" : "<pre>" + lines + "</pre>\n";
}

std::string entry_section(const Entry& entry, bool failing, bool open) {
  const Finding& finding = entry.finding;
  std::string html = fmt::format(
      "<details class=\"{}\"{}><summary><b>{}</b> <code>{}</code> <span "
      "class=\"soft\">{}</span></summary>\n",
      failing ? "failing" : "", open ? " open" : "", name(finding.kind), markup_text(finding.id()),
      count_text(entry.count, "case"));
  html += paragraph(finding.message) +
          paragraph("First in " + origin_text(entry.origins[0]), "soft") + paragraph(entry.reason);
  if (entry.link.starts_with("https://") || entry.link.starts_with("http://")) {
    html +=
        fmt::format("<p><a href=\"{0}\" rel=\"noreferrer\">{0}</a></p>\n", markup_text(entry.link));
  } else {
    html += paragraph(entry.link);
  }
  for (const Picture& picture : entry.pictures) html += ownership_figure(picture);
  html += table_figure(entry.timeline, "timeline", "The collectives of each rank, oldest first");
  // For a run that stopped, the timeline ends in the same calls.
  if (entry.timeline.rows.empty() || finding.kind > Kind::deadlock)
    html += table_figure(finding.table, "ranks", "");
  if (!finding.orders.empty()) {
    html += "<div class=\"trees\">";
    for (const OrderResult& order : finding.orders) html += tree_figure(order);
    html += "</div>\n";
  }
  if (finding.expected && finding.actual) html += bits_figure(*finding.expected, *finding.actual);
  if (entry.shrunk) html += paragraph("Shrunk: " + entry.shrunk->message, "soft");
  if (!entry.also.empty())
    html += paragraph(fmt::format("Also in {}", fmt::join(entry.also, ", ")), "soft");
  return html + code_block(entry.reproduce) + code_block(entry.script) + "</details>\n";
}

std::string entry_sections(const Report& report) {
  constexpr size_t most_open = 10;
  enum Section : size_t { failing, known, expected, notes };
  constexpr std::array titles = {"New findings", "Known findings", "Expected findings", "Notes"};
  std::array<std::vector<const Entry*>, titles.size()> sections;
  for (const Entry* entry : report.ranked()) {
    sections[report.fails(*entry)             ? failing
             : entry->status == Status::fresh ? notes
             : entry->status == Status::known ? known
                                              : expected]
        .push_back(entry);
  }
  std::string html;
  for (size_t section = 0; section < sections.size(); ++section) {
    const std::vector<const Entry*>& entries = sections[section];
    if (!entries.empty())
      html += fmt::format("<h2>{} ({})</h2>\n", titles[section], entries.size());
    for (size_t i = 0; i < entries.size(); ++i) {
      html += entry_section(*entries[i], section == failing,
                            section == failing ? i < most_open : report.entries.size() <= 3);
    }
  }
  return html;
}

}  // namespace

std::string html_text(const Report& report) {
  const bool passed = report.exit_status() == ExitStatus::passed;
  const std::string title =
      markup_text(fmt::format("rankcheck {} {}", report.command, passed ? "passed" : "failed"));
  std::string body = paragraph(counts_text(report.summary) + ". " + coverage_text(report) + ".") +
                     paragraph(report.trouble(), "bad");
  for (const Unmet& unmet : report.unmet)
    body += paragraph(origin_text(unmet.origin) + ": " + unmet_text(unmet), "bad");
  for (const Stale& stale : report.stale) body += paragraph(stale_text(stale), "bad");
  for (const std::string& remark : remarks(report)) body += paragraph(remark);
  if (report.grid.cells.size() > 1) body += heat_map_figure(report.grid);
  body +=
      entry_sections(report) +
      paragraph(fmt::format("rankcheck {} on the backend: {}", version(), report.backend), "soft");
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1 class="{2}">{0}</h1>
{3}</body>
</html>
)",
                     title, html_style, passed ? "" : "bad", body);
}

}  // namespace rankcheck
