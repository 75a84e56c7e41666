#include "reports/report_json.h"

#include "reports/finding_json.h"

namespace rankcheck {
namespace {

constexpr std::array<std::pair<std::string_view, int64_t Summary::*>, 4> outcome_counts = {
    {{"cases", &Summary::cases},
     {"passed", &Summary::passed},
     {"failed", &Summary::failed},
     {"skipped", &Summary::skipped}}};

constexpr std::array<std::pair<std::string_view, int64_t Summary::*>, 3> coverage_counts = {
    {{"uneven", &Summary::uneven},
     {"empty_shard", &Summary::empty_shard},
     {"nonfinite", &Summary::nonfinite}}};

/// Any other top-level key is a command's own.
constexpr std::array<std::string_view, 22> report_keys = {
    "format",   "versions", "command",     "backend", "seed",    "profiles",
    "fail_on",  "seconds",  "exit_status", "replays", "stopped", "shard",
    "summary",  "coverage", "findings",    "notes",   "unmet",   "stale",
    "subjects", "grid",     "condition",   "searched"};

void add_counts(const Summary& counts, Json& json) {
  for (const auto& [key, count] : outcome_counts) json["summary"][key] = counts.*count;
  for (const auto& [key, count] : coverage_counts) json["coverage"][key] = counts.*count;
}

Summary read_counts(const Field& field) {
  Summary counts;
  for (const auto& [key, count] : outcome_counts)
    counts.*count = field.at("summary").at(key).count();
  for (const auto& [key, count] : coverage_counts)
    counts.*count = field.at("coverage").at(key).count();
  return counts;
}

double read_seconds(const Field& field) {
  const double seconds = field.number();
  if (!(seconds >= 0 && seconds <= max_count)) field.fail("{} is not a duration", seconds);
  return seconds;
}

Shard read_shard(const Field& field) {
  const int64_t index = field.at("index").count();
  const int64_t count = field.at("count").count();
  if (index >= count || count > Shard::max_count)
    field.fail("there is no part {} of {}", index, count);
  return {static_cast<int>(index), static_cast<int>(count), field.at("campaign").text()};
}

Json origin_json(const Origin& origin) {
  Json json = {{"index", origin.index}};
  if (!origin.file.empty()) json["file"] = origin.file;
  if (origin.line != 0) json["line"] = origin.line;
  if (!origin.name.empty()) json["name"] = origin.name;
  return json;
}

Origin read_origin(const Field& field) {
  Origin origin{field.at("index").count()};
  if (const auto file = field.find("file")) origin.file = file->text();
  if (const auto line = field.find("line")) origin.line = line->count();
  if (const auto name = field.find("name")) origin.name = name->text();
  return origin;
}

Json kinds_json(const auto& kinds) {
  Json list = Json::array();
  for (const Kind kind : kinds) list.push_back(name(kind));
  return list;
}

std::vector<Kind> read_kinds(const Field& field) {
  return field.items<std::vector<Kind>>([](const Field& item) { return item.parsed(parse_kind); });
}

}  // namespace

std::string_view version() { return RANKCHECK_VERSION; }

Json entry_json(const Entry& entry) {
  Json json = finding_json(entry.finding);
  json["status"] = name(entry.status);
  json["count"] = entry.count;
  for (const Origin& origin : entry.origins) json["found_in"].push_back(origin_json(origin));
  json["case"] = entry.shrunk_case;
  json["reproduce"] = entry.reproduce;
  if (entry.shrunk) json["shrunk"] = finding_json(*entry.shrunk);
  if (!entry.script.empty()) json["script"] = entry.script;
  if (!entry.also.empty()) json["also"] = entry.also;
  if (entry.priority != 0) json["priority"] = entry.priority;
  for (const Picture& picture : entry.pictures) json["pictures"].push_back(picture_json(picture));
  if (!entry.timeline.rows.empty()) json["timeline"] = table_json(entry.timeline);
  if (!entry.condition.empty()) json["condition"] = entry.condition;
  if (!entry.reason.empty()) json["reason"] = entry.reason;
  if (!entry.link.empty()) json["link"] = entry.link;
  return json;
}

Entry read_entry(const Field& field) {
  Entry entry{read_finding(field), field.at("status").choice<Status>("status", status_names),
              field.at("count").count(),
              field.at("found_in").items<std::vector<Origin>>(read_origin)};
  if (entry.origins.empty()) field.at("found_in").fail("is empty");
  if (const auto shrunk_case = field.find("case")) entry.shrunk_case = shrunk_case->json();
  entry.reproduce = field.at("reproduce").text();
  if (const auto shrunk = field.find("shrunk")) entry.shrunk = read_finding(*shrunk);
  if (const auto script = field.find("script")) entry.script = script->text();
  if (const auto also = field.find("also")) entry.also = also->texts();
  if (const auto priority = field.find("priority")) entry.priority = priority->count();
  if (const auto pictures = field.find("pictures"))
    entry.pictures = pictures->items<std::vector<Picture>>(read_picture);
  if (const auto timeline = field.find("timeline")) entry.timeline = read_table(*timeline);
  if (const auto condition = field.find("condition")) entry.condition = condition->text();
  if (const auto reason = field.find("reason")) entry.reason = reason->text();
  if (const auto link = field.find("link")) entry.link = link->text();
  return entry;
}

Json report_json(const Report& report) {
  Json json = {{"format", report_format},
               {"versions", {{"rankcheck", version()}}},
               {"command", report.command},
               {"backend", report.backend},
               {"seed", report.seed ? Json(*report.seed) : Json()},
               {"profiles", Json::object()},
               {"fail_on", kinds_json(report.fail_on)},
               {"seconds", report.seconds},
               {"exit_status", report.exit_status()}};
  for (const Profile::Base base : report.profiles) json["profiles"][name(base)] = describe(base);
  if (!report.replays.empty()) json["replays"] = report.replays;
  if (report.stopped) json["stopped"] = report.stop_reason;
  if (const auto& shard = report.shard) {
    json["shard"] = {
        {"index", shard->index}, {"count", shard->count}, {"campaign", shard->campaign}};
  }
  add_counts(report.summary, json);
  json.update(report.extra);
  for (const char* list : {"findings", "notes", "unmet", "stale", "subjects"})
    json[list] = Json::array();
  for (const Entry* entry : report.ranked()) {
    json[is_note(entry->finding.kind) ? "notes" : "findings"].push_back(entry_json(*entry));
  }
  for (const auto& [origin, expected, found] : report.unmet) {
    json["unmet"].push_back({{"case", origin_json(origin)},
                             {"expect", kinds_json(expected)},
                             {"found", kinds_json(found)}});
  }
  for (const auto& [id, file] : report.stale) json["stale"].push_back({{"id", id}, {"file", file}});
  for (const auto& [key, counts] : report.subjects) {
    add_counts(counts, json["subjects"].emplace_back(
                           Json{{"property", key.first}, {"subject", key.second}}));
  }
  for (const auto& [property, subject] : report.searched)
    json["searched"].push_back(Json::array({property, subject}));
  json["grid"] = grid_json(report.grid);
  if (const auto& condition = report.grid.condition)
    json["condition"] = condition->empty() ? Json() : Json(*condition);
  return json;
}

Report read_report(const Field& field) {
  field.require_format(report_format);
  Report report{field.at("command").text(), field.at("backend").text()};
  if (const auto seed = field.find("seed")) report.seed = seed->unsigned_integer();
  report.seconds = read_seconds(field.at("seconds"));
  for (const Kind kind : read_kinds(field.at("fail_on"))) report.fail_on.insert(kind);
  for (size_t base = 0; base < profile_names.size(); ++base) {
    if (field.at("profiles").find(profile_names[base]))
      report.profiles.insert(static_cast<Profile::Base>(base));
  }
  if (const auto reason = field.find("stopped")) {
    // A run that stopped early never reads back as one that passed.
    const auto status = static_cast<ExitStatus>(field.at("exit_status").integer());
    const bool known = status == ExitStatus::interrupted || status == ExitStatus::bad_input;
    report.stop(known ? status : ExitStatus::cannot_run, reason->text());
  }
  if (const auto shard = field.find("shard")) report.shard = read_shard(*shard);
  report.summary = read_counts(field);
  const Field subjects = field.at("subjects");
  for (size_t i = 0; i < subjects.size(); ++i) {
    const Field item = subjects.at(i);
    report.subjects[{item.at("property").text(), item.at("subject").text()}] = read_counts(item);
  }
  if (const auto searched = field.find("searched")) {
    for (size_t i = 0; i < searched->size(); ++i)
      report.searched.emplace(searched->at(i).at(0).text(), searched->at(i).at(1).text());
  }
  report.grid = read_grid(field.at("grid"));
  for (size_t i = 0; i < field.at("stale").size(); ++i) {
    report.stale.insert(
        {field.at("stale").at(i).at("id").text(), field.at("stale").at(i).at("file").text()});
  }
  for (const auto& [key, value] : field.json().items()) {
    if (std::find(report_keys.begin(), report_keys.end(), key) == report_keys.end())
      report.extra[key] = value;
  }
  for (const char* list : {"findings", "notes"}) {
    for (Entry& entry : field.at(list).items<std::vector<Entry>>(read_entry))
      report.add(std::move(entry));
  }
  if (const auto replays = field.find("replays")) {
    report.replays = replays->items<std::vector<Json>>([](const Field& replay) {
      replay.at("remarks").texts();
      return replay.json();
    });
  }
  report.unmet = field.at("unmet").items<std::vector<Unmet>>([](const Field& item) {
    return Unmet{read_origin(item.at("case")), read_kinds(item.at("expect")),
                 read_kinds(item.at("found"))};
  });
  return report;
}

}  // namespace rankcheck
