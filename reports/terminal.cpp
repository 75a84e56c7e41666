#include "reports/terminal.h"

#include <fmt/color.h>

#include "properties/judge/compare.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

std::string origin_text(const Origin& origin) {
  return printable(origin.name.empty() ? origin.place()
                                       : fmt::format("{} ({})", origin.place(), origin.name));
}

std::string kinds_text(const std::vector<Kind>& kinds, std::string_view separator) {
  std::vector<std::string_view> names;
  names.reserve(kinds.size());
  for (const Kind kind : kinds) names.push_back(name(kind));
  return names.empty() ? "nothing" : fmt::to_string(fmt::join(names, separator));
}

class TerminalWriter {
 public:
  TerminalWriter(const Report& report, const TerminalStyle& style)
      : report_(report), style_(style) {}

  std::string write() && {
    std::vector<const Entry*> notes;
    std::vector<const Entry*> tolerated;
    std::vector<const Entry*> failing;
    for (const auto& [key, entry] : report_.entries) {
      (report_.fails(entry)            ? failing
       : entry.status == Status::fresh ? notes
                                       : tolerated)
          .push_back(&entry);
    }
    write_notes(std::move(notes));
    std::stable_sort(tolerated.begin(), tolerated.end(), [](const Entry* a, const Entry* b) {
      return a->origins[0].index < b->origins[0].index;
    });
    for (const Entry* entry : tolerated)
      write_entry(*entry, name(entry->status), fmt::terminal_color::green);
    for (const Entry* entry : failing) write_entry(*entry, "error", fmt::terminal_color::red);
    for (const Unmet& unmet : report_.unmet) {
      line("{} expected {}, but found {}\n  --> {}\n",
           label("error", "unmet", fmt::terminal_color::red), kinds_text(unmet.expected, " or "),
           kinds_text(unmet.found, " and "), origin_text(unmet.origin));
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
      line("  --> {}{}", origin_text(entry.origins[i]),
           others > 0 ? ", and " + count_text(others, "more case") : "");
    }
    if (in_full) text_ += table_text(finding.table, "   |  ");
    for (const auto& [order, result] : finding.orders)
      line("   = {} gives {}", printable(order), to_string(result));
    line("   = id: {}", printable(finding.id()));
    if (in_full && finding.cause == Cause::backend && !is_note(finding.kind) &&
        finding.kind != Kind::backend_mismatch) {
      line(
          "   = the case passes under the ideal profile, so the backend's way of reducing is the "
          "cause");
    }
    if (in_full && entry.shrunk) line("   = shrunk: {}", printable(entry.shrunk->message));
    if (in_full) line("   = reproduce: {}", printable(entry.reproduce));
    text_ += '\n';
  }

  void write_totals(int64_t failing) {
    for (const Json& replay : report_.replays) {
      for (const Json& remark : replay["remarks"]) line("{}", printable(remark.get<std::string>()));
    }
    if (report_.profiles.contains(Profile::Base::nccl)) {
      line("the nccl profile is modelled from NCCL's source, and unconfirmed on hardware");
    }
    const Summary& summary = report_.summary;
    const auto percent = [&](int64_t count) {
      return 100.0 * static_cast<double>(count) /
             static_cast<double>(std::max<int64_t>(summary.cases, 1));
    };
    line("{} in {:.2f} s{}: {:.1f}% uneven, {:.1f}% with an empty shard, {:.1f}% non-finite",
         count_text(summary.cases, "case"), report_.seconds,
         report_.seed ? fmt::format(" from seed {}", *report_.seed) : "", percent(summary.uneven),
         percent(summary.empty_shard), percent(summary.nonfinite));
    if (failing > 0) line("{}", count_text(failing, "new finding"));
    line("{} passed, {} failed, {} skipped", summary.passed, summary.failed, summary.skipped);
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
