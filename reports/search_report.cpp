#include "reports/search_report.h"

#include "reports/case_json.h"

namespace rankcheck {
namespace {

std::string searched_layout_text(const Case& given) {
  std::string text = "mesh " + to_string(given.mesh.sizes());
  for (const auto& [key, arg] : given.args.entries()) {
    text += ", " + key;
    if (const auto* sizes = std::get_if<Integers>(&arg)) {
      text += " " + to_string(Shape(sizes->begin(), sizes->end()));
    } else if (key != "backward") {
      text += fmt::format(" {}", std::get<int64_t>(arg));
    }
  }
  for (const Input& input : given.inputs) {
    text += fmt::format(", {}{} {}", name(input.dtype), to_string(input.shape),
                        to_string(input.placements));
  }
  return text;
}

}  // namespace

Report search_report(const Search& search, Origin origin, const std::string& reproduce,
                     const ScriptWriter& script) {
  const CodeSearchOptions& options = search.options();
  Report report{.command = "torch-check", .seed = options.seed};
  std::set<size_t> shown;
  for (const Search::Judged& judged : search.judged()) {
    const Case counted{
        .property = judged.property, .subject = options.subject, .profile = judged.profile};
    Verdict verdict{.notes = judged.notes};
    origin.index = report.summary.cases;
    if (!judged.fault) {
      report.add(counted, judged.traits, std::move(verdict), origin);
      continue;
    }
    const size_t index = search.representative(*judged.fault);
    const Search::Fault& fault = search.faults()[index];
    const Finding finding = labelled_finding(fault);
    const bool is_first = shown.insert(index).second;
    verdict.finding = finding;
    Origin named = origin;
    named.name = searched_layout_text(fault.given);
    report.add(counted, judged.traits, std::move(verdict), named);
    Entry& entry = report.entries.at({finding.id(), Status::fresh});
    entry.origins.resize(1);
    if (!is_first || !entry.script.empty()) continue;

    entry.shrunk_case = case_json(fault.given);
    entry.reproduce = reproduce;
    entry.script = script(fault, finding);
  }
  if (search.dropped() > 0) {
    report.add(Entry{.finding = {.kind = Kind::refused,
                                 .site = "dropped",
                                 .message = "dropped, since the plain call rejects it: " +
                                            search.first_rejection(),
                                 .property = "torch-check",
                                 .subject = options.subject},
                     .count = search.dropped(),
                     .origins = {{report.summary.cases, origin.file, origin.line}}});
  }
  return report;
}

}  // namespace rankcheck
