#include "reports/terminal.h"

#include <fmt/color.h>

#include "properties/judge/compare.h"
#include "reports/phrases.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

class TerminalWriter {
 public:
  TerminalWriter(const Report& report, const TerminalStyle& style)
      : report_(report), style_(style) {}

  std::string write() && {
    std::vector<const Entry*> notes;
    std::vector<const Entry*> tolerated;
    std::vector<const Entry*> failing;
    for (const Entry* entry : report_.ranked()) {
      (report_.fails(*entry)            ? failing
       : entry->status == Status::fresh ? notes
                                        : tolerated)
          .push_back(entry);
    }
    write_notes(std::move(notes));
    std::stable_sort(tolerated.begin(), tolerated.end(), [](const Entry* a, const Entry* b) {
      return a->origins[0].index < b->origins[0].index;
    });
    for (const Entry* entry : tolerated)
      write_entry(*entry, name(entry->status), fmt::terminal_color::green);
    for (const Entry* entry : failing) write_entry(*entry, "error", fmt::terminal_color::red);
    for (const Unmet& unmet : report_.unmet) {
      line("{} {}\n  --> {}\n", label("error", "unmet", fmt::terminal_color::red),
           unmet_text(unmet), printable(origin_text(unmet.origin)));
    }
    for (const Stale& stale : report_.stale) {
      line("{} {}\n  --> {}\n", label("error", "stale", fmt::terminal_color::red),
           printable(stale_text(stale)), printable(stale.file));
    }
    write_totals(std::ssize(failing));
    return std::move(text_);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  std::string label(std::string_view severity, std::string_view kind,
                    fmt::terminal_color colour) const {
    return fmt::format(style_.colour ? fmt::emphasis::bold | fmt::fg(colour) : fmt::text_style(),
                       "{}[{}]:", severity, kind);
  }

  void write_notes(std::vector<const Entry*> notes) {
    constexpr size_t most_shown = 5;
    // A result that is finite in one order and not in another matters most.
    std::stable_partition(notes.begin(), notes.end(), [](const Entry* note) {
      return note->finding.site.ends_with("-finiteness");
    });
    const size_t shown = style_.verbose ? notes.size() : std::min(notes.size(), most_shown);
    for (size_t i = 0; i < shown; ++i) write_entry(*notes[i], "note", fmt::terminal_color::cyan);
    if (shown < notes.size()) {
      line("{} not shown; see --verbose or --report\n",
           count_text(static_cast<int64_t>(notes.size() - shown), "more note"));
    }
  }

  void write_entry(const Entry& entry, std::string_view severity, fmt::terminal_color colour) {
    const Finding& finding = entry.finding;
    const bool in_full = style_.verbose || report_.fails(entry);
    line("{} {}", label(severity, name(finding.kind), colour), printable(finding.message));
    const size_t places = in_full && !entry.origins[0].file.empty() ? entry.origins.size() : 1;
    for (size_t i = 0; i < places; ++i) {
      const int64_t others = i + 1 == places ? entry.count - static_cast<int64_t>(places) : 0;
      line("  --> {}{}", printable(origin_text(entry.origins[i])),
           others > 0 ? ", and " + count_text(others, "more case") : "");
    }
    if (in_full) text_ += table_text(finding.table, "   |  ");
    for (const auto& [order, result, tree] : finding.orders)
      line("   = {} gives {}", printable(order), to_string(result));
    line("   = id: {}", printable(finding.id()));
    for (const std::string* text : {&entry.reason, &entry.link}) {
      if (!text->empty()) line("   = {}", printable(*text));
    }
    if (in_full && finding.cause == Cause::backend && !is_note(finding.kind) &&
        finding.kind != Kind::backend_mismatch) {
      line("   = the case passes under the ideal profile, so the backend is the cause");
    }
    if (in_full && !entry.also.empty())
      line("   = also in: {}", printable(fmt::to_string(fmt::join(entry.also, ", "))));
    if (in_full && entry.shrunk) line("   = shrunk: {}", printable(entry.shrunk->message));
    if (in_full) line("   = reproduce: {}", printable(entry.reproduce));
    text_ += '\n';
  }

  void write_totals(int64_t failing) {
    for (const std::string& remark : remarks(report_)) line("{}", printable(remark));
    line("{}", coverage_text(report_));
    if (failing > 0) line("{}", count_text(failing, "new finding"));
    line("{}", counts_text(report_.summary));
  }

  const Report& report_;
  const TerminalStyle& style_;
  std::string text_;
};

}  // namespace

std::string terminal_text(const Report& report, const TerminalStyle& style) {
  return TerminalWriter(report, style).write();
}

}  // namespace rankcheck
