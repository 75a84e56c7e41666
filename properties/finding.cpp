#include "properties/finding.h"

#include <fmt/format.h>

#include <algorithm>

#include "local_tensor/group.h"
#include "local_tensor/names.h"

namespace rankcheck {

Kind parse_kind(std::string_view text) {
  return static_cast<Kind>(find_name("kind", text, kind_names));
}

Table RankTable::finish(int focus) && {
  constexpr size_t most_rows = 12;
  std::vector<std::pair<std::vector<int>, const std::vector<std::string>*>> groups;
  std::vector<int> left_out;
  for (const auto& row : rows_) {
    const auto same = std::find_if(groups.begin(), groups.end(),
                                   [&](const auto& group) { return *group.second == row.second; });
    if (same != groups.end()) {
      same->first.push_back(row.first);
    } else if (groups.size() < most_rows || row.first == focus) {
      groups.emplace_back(std::vector{row.first}, &row.second);
    } else {
      left_out.push_back(row.first);
    }
  }
  Table table{std::move(columns_)};
  table.columns.insert(table.columns.begin(), "rank");
  for (const auto& [ranks, cells] : groups) {
    std::vector<std::string>& row = table.rows.emplace_back(*cells);
    row.insert(row.begin(), rank_list_text(ranks));
  }
  if (!left_out.empty()) {
    table.rows.emplace_back(table.columns.size(), "...")[0] = rank_list_text(left_out);
  }
  return table;
}

std::string Finding::id() const {
  return fmt::format("{}/{}/{}/{}/{}", property, subject, name(kind), name(cause), site);
}

bool Verdict::wants(Kind kind, std::string_view site) const {
  if (!is_note(kind)) return !finding || kind < finding->kind;
  return std::none_of(notes.begin(), notes.end(),
                      [&](const Finding& note) { return note.kind == kind && note.site == site; });
}

void Verdict::add(Finding found) {
  if (found.kind == Kind::backend_mismatch && finding) {
    mismatch = std::move(found);
    return;
  }
  if (!wants(found.kind, found.site)) return;
  if (is_note(found.kind)) {
    notes.push_back(std::move(found));
  } else {
    finding = std::move(found);
  }
}

bool Verdict::has(Kind kind) const {
  return (finding && finding->kind == kind) || (mismatch && mismatch->kind == kind) ||
         std::any_of(notes.begin(), notes.end(),
                     [&](const Finding& note) { return note.kind == kind; });
}

const Finding* Verdict::find(std::string_view id) const {
  if (finding && finding->id() == id) return &*finding;
  if (mismatch && mismatch->id() == id) return &*mismatch;
  for (const Finding& note : notes) {
    if (note.id() == id) return &note;
  }
  return nullptr;
}

}  // namespace rankcheck
