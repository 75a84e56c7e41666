#pragma once

#include <map>
#include <set>

#include "properties/property.h"
#include "reports/grid.h"
#include "reports/json.h"
#include "reports/origin.h"

namespace rankcheck {

enum class Status : uint8_t { fresh, known, expected };

inline constexpr std::array<std::string_view, 3> status_names = {"new", "known", "expected"};

constexpr std::string_view name(Status status) { return status_names[static_cast<size_t>(status)]; }

/// The first that applies.
enum class ExitStatus : uint8_t {
  interrupted = 130,
  bad_input = 2,
  cannot_run = 3,
  failed = 1,
  passed = 0
};

/// All cases that gave one finding id with one status.
struct Entry {
  static constexpr size_t max_origins = 10;

  /// Of the first case as it was given, or of its shrunk form if it was drawn.
  Finding finding;
  Status status = Status::fresh;
  /// 0 if only a baseline's own case showed it.
  int64_t count = 1;
  /// The first few, by index.
  std::vector<Origin> origins;
  /// The shrunk case, and the command that runs it. Empty if there is none, as for a note on Python
  /// code.
  Json shrunk_case = Json::object();
  std::string reproduce;
  /// What the shrunk form of a given case shows, if that is something else.
  std::optional<Finding> shrunk;
  /// For a finding in Python code: a program that shows it, and other subjects with its root cause.
  std::string script;
  std::vector<std::string> also;
  /// Where a command ranks its findings: from 1 for the worst.
  int64_t priority = 0;
  /// Of the case that the message describes: who holds what, and the collectives that each rank
  /// made.
  std::vector<Picture> pictures;
  Table timeline;
  /// Where in a sweep it shows, if a condition fits.
  std::string condition;
  /// From the baseline, for a known one.
  std::string reason;
  std::string link;
};

/// A case that showed none of what its `expect` lists.
struct Unmet {
  Origin origin;
  std::vector<Kind> expected;
  std::vector<Kind> found;
};

/// A baseline entry that was looked for and not found.
struct Stale {
  std::string id;
  std::string file;

  friend bool operator<(const Stale& a, const Stale& b) { return a.id < b.id; }
};

/// One of the `count` parts that a campaign was split into.
struct Shard {
  static constexpr int max_count = 1 << 20;

  int index = 0;
  int count = 1;
  /// A digest of the campaign's cases, which tells its parts from another's. Empty if it has none.
  std::string campaign;
};

struct Summary {
  int64_t cases = 0;
  int64_t passed = 0;
  int64_t failed = 0;
  int64_t skipped = 0;
  int64_t uneven = 0;
  int64_t empty_shard = 0;
  int64_t nonfinite = 0;

  void operator+=(const Summary& other);
};

/// The result of a run, or of part of one. Parts merge to the same whole in any order.
struct Report {
  using Key = std::pair<std::string, Status>;

  std::string command;
  std::string backend = "simulator";
  std::optional<uint64_t> seed;
  double seconds = 0;
  /// The notes that fail a case.
  std::set<Kind> fail_on;
  std::set<Profile::Base> profiles;
  std::optional<Shard> shard;
  Summary summary;
  /// The same for each property and subject.
  std::map<std::pair<std::string, std::string>, Summary> subjects;
  /// Those that a search drew cases for. Each must have one that was judged, in some part of the
  /// run.
  std::set<std::pair<std::string, std::string>> searched;
  Grid grid;
  /// Findings and notes, by id and status.
  std::map<Key, Entry> entries;
  std::vector<Unmet> unmet;
  std::set<Stale> stale;
  /// Set if the run did not reach its end, with the reason.
  std::optional<ExitStatus> stopped;
  std::string stop_reason;
  /// One object for each run on a real backend, as docs/replay.md describes it.
  std::vector<Json> replays;
  /// A command's own results, which become top-level keys of the JSON report.
  Json extra = Json::object();

  /// Counts a judged case against its `expect`. Returns whether it failed.
  bool add(const Case& given, const Traits& traits, Verdict verdict, const Origin& origin);
  void add(Entry entry);
  /// Takes in another part of the same run.
  void merge(Report part);
  /// Takes in another run, whose cases are numbered after these.
  void append(Report run);
  /// Counts the cases of an entry that has only now come to fail as failed. A case that two such
  /// entries share counts twice, as far as there are passed ones.
  void count_as_failed(const Entry& entry);
  /// Lets more kinds of note fail, after the run.
  void fail_also_on(const std::set<Kind>& kinds);
  /// Keeps the reason that decides the exit status.
  void stop(ExitStatus status, std::string reason);

  /// Whether the entry is one that fails the run.
  bool fails(const Entry& entry) const;
  /// By priority, then by id.
  std::vector<const Entry*> ranked() const;
  std::vector<const Entry*> failing() const;
  ExitStatus exit_status() const;
  /// Why the exit status is neither 0 nor 1; otherwise empty.
  std::string trouble() const;
};

}  // namespace rankcheck
