#include "reports/junit.h"

#include "reports/phrases.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

class JunitWriter {
 public:
  /// `outcome` is `failure`, `error`, `skipped`, or empty for a pass.
  void add(std::string_view group, std::string_view test, std::string_view outcome,
           std::string_view type = {}, std::string_view message = {},
           std::string_view details = {}) {
    ++counts_[""];
    body_ += fmt::format(R"(    <testcase classname="{}" name="{}")", markup_text(group),
                         markup_text(test));
    if (outcome.empty()) {
      body_ += "/>\n";
      return;
    }
    ++counts_[outcome];
    body_ += fmt::format(">\n      <{} ", outcome);
    if (outcome != "skipped") body_ += fmt::format(R"(type="{}" )", type);
    body_ += fmt::format(R"(message="{}">)", markup_text(message));
    for (size_t end = 0; (end = details.find('\n')) != std::string_view::npos;
         details.remove_prefix(end + 1)) {
      body_ += markup_text(details.substr(0, end)) + '\n';
    }
    body_ += fmt::format("</{}>\n    </testcase>\n", outcome);
  }

  bool empty() const { return body_.empty(); }

  std::string finish(const Report& report) {
    const std::string totals = fmt::format(
        R"(name="rankcheck {}" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}")",
        markup_text(report.command), counts_[""], counts_["failure"], counts_["error"],
        counts_["skipped"], report.seconds);
    std::string log = coverage_text(report) + '\n' + counts_text(report.summary) + '\n';
    for (const std::string& remark : remarks(report)) log += markup_text(remark) + '\n';
    return fmt::format(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite {0}>\n{1}"
        "    <system-out>{2}</system-out>\n  </testsuite>\n</testsuites>\n",
        totals, body_, log);
  }

 private:
  std::string body_;
  std::map<std::string_view, int64_t> counts_;
};

}  // namespace

std::string junit_text(const Report& report) {
  JunitWriter writer;
  for (const auto& [names, counts] : report.subjects) {
    if (counts.failed > 0) continue;
    writer.add(names.first, names.second, counts.passed > 0 ? "" : "skipped", {},
               "every case was skipped");
  }
  for (const auto& [key, entry] : report.entries) {
    const Finding& finding = entry.finding;
    if (report.fails(entry)) {
      writer.add(finding.property, key.first, "failure", name(finding.kind), finding.message,
                 details_text(entry));
    } else if (entry.status == Status::known) {
      writer.add(finding.property, key.first, "skipped", {},
                 "known: " + (entry.reason.empty() ? finding.message : entry.reason));
    }
  }
  for (const Unmet& unmet : report.unmet)
    writer.add("expect", origin_text(unmet.origin), "failure", "unmet", unmet_text(unmet));
  for (const Stale& stale : report.stale)
    writer.add("baseline", stale.id, "failure", "stale", stale_text(stale));
  if (!report.trouble().empty())
    writer.add("rankcheck", "run", "error", "stopped", report.trouble());
  // Readers of JUnit take a suite without tests for one that did not run.
  if (writer.empty()) writer.add("rankcheck", "run", "");
  return writer.finish(report);
}

}  // namespace rankcheck
