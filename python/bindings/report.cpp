#include "python/bindings/module.h"
#include "reports/files.h"
#include "reports/finding_json.h"
#include "reports/publisher.h"
#include "reports/report_json.h"
#include "reports/terminal.h"

namespace rankcheck::python {
namespace {

Report make_report(std::string command, std::optional<uint64_t> seed,
                   const std::vector<std::string>& fail_on) {
  Report report{.command = std::move(command), .seed = seed};
  for (const std::string& kind : fail_on) report.fail_on.insert(parse_kind(kind));
  return report;
}

/// Takes from a finding's dict what belongs to the entry that it stands for.
void describe_entry(Entry& entry, const Field& field) {
  if (const auto described = field.find("case")) entry.shrunk_case = described->json();
  if (const auto command = field.find("reproduce")) entry.reproduce = command->text();
  if (const auto script = field.find("script")) entry.script = script->text();
}

void add_case(Report& report, nb::handle findings, const Profile& profile, std::string file,
              int64_t line, std::string name, std::string property, std::string subject) {
  const Json json = from_python(findings);
  const Field list(json);
  Verdict verdict;
  for (size_t i = 0; i < list.size(); ++i) verdict.add(read_finding(list.at(i)));
  const Origin origin{report.summary.cases, std::move(file), line, std::move(name)};
  report.add({.property = std::move(property), .subject = std::move(subject), .profile = profile},
             {}, std::move(verdict), origin);
  for (size_t i = 0; i < list.size(); ++i) {
    const auto entry = report.entries.find({read_finding(list.at(i)).id(), Status::fresh});
    if (entry != report.entries.end() && entry->second.origins[0].index == origin.index) {
      describe_entry(entry->second, list.at(i));
    }
  }
}

nb::dict known_cases(const Publisher& publisher) {
  nb::dict cases;
  if (const std::optional<Baseline>& baseline = publisher.baseline()) {
    for (const auto& [id, known] : baseline->entries)
      cases[id.c_str()] = to_python(known.shrunk_case);
  }
  return cases;
}

/// `look_for` takes the cases of a baseline's entries, and returns the report of running them.
int publish_report(Publisher& publisher, Report& report, nb::handle look_for) {
  const auto rerun = [&](const std::vector<Baseline::Known>& entries, const std::string&) {
    Json cases = Json::array();
    for (const Baseline::Known& known : entries) cases.push_back(known.shrunk_case);
    return nb::cast<Report>(look_for(to_python(cases)));
  };
  return static_cast<int>(publisher.publish(report, look_for.is_none() ? Rerun() : rerun));
}

}  // namespace

void bind_report(nb::module_& module) {
  nb::class_<Report>(module, "Report")
      .def(nb::new_(&make_report), "command"_a, "seed"_a = nb::none(), "fail_on"_a = nb::tuple())
      .def_static(
          "from_dict",
          [](nb::handle dict) {
            const Json json = from_python(dict);
            return read_report(Field(json));
          },
          "report"_a)
      .def_rw("seconds", &Report::seconds)
      .def("add_case", &add_case, "findings"_a, "profile"_a, nb::kw_only(), "file"_a = "",
           "line"_a = 0, "name"_a = "", "property"_a = "", "subject"_a = "")
      .def("append", &Report::append, "part"_a)
      .def(
          "stop",
          [](Report& report, uint8_t status, std::string reason) {
            report.stop(static_cast<ExitStatus>(status), std::move(reason));
          },
          "exit_status"_a, "reason"_a)
      .def_prop_ro("exit_status",
                   [](const Report& report) { return static_cast<int>(report.exit_status()); })
      .def("to_dict", [](const Report& report) { return to_python(report_json(report)); })
      .def("json", [](const Report& report) { return pretty_json(report_json(report)); })
      .def("text", [](const Report& report) { return terminal_text(report, {}); });
  nb::class_<Publisher>(module, "Publisher")
      .def(nb::new_([](std::string report, std::string junit, std::string html,
                       std::string markdown, std::string baseline, bool update_baseline,
                       std::optional<bool> github, bool verbose, std::vector<std::string> inputs,
                       std::vector<std::string> outputs) {
             return Publisher(
                 {std::move(report), std::move(junit), std::move(html), std::move(markdown),
                  std::move(baseline), update_baseline, github, verbose},
                 {std::move(inputs), std::move(outputs)});
           }),
           nb::kw_only(), "report"_a, "junit"_a, "html"_a, "markdown"_a, "baseline"_a,
           "update_baseline"_a, "github"_a.none(), "verbose"_a, "inputs"_a, "outputs"_a)
      .def_prop_ro("known_cases", &known_cases)
      .def("publish", &publish_report, "report"_a, "look_for"_a.none());
  module.def(
      "write_file", [](const std::string& path, std::string_view text) { write_file(path, text); },
      "path"_a, "text"_a);
  module.def(
      "require_writable", [](const std::string& path) { require_writable(path); }, "path"_a);
}

}  // namespace rankcheck::python
