#pragma once

#include <optional>
#include <string>
#include <vector>

#include "local_tensor/dtype.h"
#include "local_tensor/layout.h"
#include "local_tensor/reduction_tree.h"

namespace rankcheck {

/// Where several fit, the first wins. From `rounding` on they are notes, which do not fail a case.
enum class Kind : uint8_t {
  crash,
  collective_mismatch,
  deadlock,
  shape,
  dtype,
  coverage,
  replica_divergence,
  nonfinite,
  wrong_value,
  backend_mismatch,
  rounding,
  signed_zero,
  order_dependent,
  backend_dependent,
  refused,
};

inline constexpr std::array<std::string_view, 15> kind_names = {"crash",
                                                                "collective-mismatch",
                                                                "deadlock",
                                                                "shape",
                                                                "dtype",
                                                                "coverage",
                                                                "replica-divergence",
                                                                "nonfinite",
                                                                "wrong-value",
                                                                "backend-mismatch",
                                                                "rounding",
                                                                "signed-zero",
                                                                "order-dependent",
                                                                "backend-dependent",
                                                                "refused"};

constexpr std::string_view name(Kind kind) { return kind_names[static_cast<size_t>(kind)]; }
constexpr bool is_note(Kind kind) { return kind >= Kind::rounding; }
Kind parse_kind(std::string_view text);

enum class Cause : uint8_t { subject, backend };

inline constexpr std::array<std::string_view, 2> cause_names = {"subject", "backend"};

constexpr std::string_view name(Cause cause) { return cause_names[static_cast<size_t>(cause)]; }

struct Element {
  DType dtype;
  Bits bits;
};

/// A few rows of text.
struct Table {
  std::vector<std::string> columns;
  std::vector<std::vector<std::string>> rows;
};

/// Builds a Table that stays small: ranks with equal cells share a row, and past a dozen rows only
/// the one with the rank in focus is added.
class RankTable {
 public:
  explicit RankTable(std::vector<std::string> columns) : columns_(std::move(columns)) {}

  void add(int rank, std::vector<std::string> cells) { rows_.emplace_back(rank, std::move(cells)); }
  Table finish(int focus) &&;

 private:
  std::vector<std::string> columns_;
  std::vector<std::pair<int, std::vector<std::string>>> rows_;
};

/// An order of reduction, written out, and what it gives.
struct OrderResult {
  std::string order;
  Element result;
  ReductionTree tree;
};

/// Which indices along one axis the ranks hold or claim.
struct Picture {
  struct Lane {
    int rank;
    std::vector<Range> spans;
    /// The indices that the rank must add for its message to be as long as the first rank's.
    int64_t padding = 0;
  };

  /// Past these, a picture shows the first and last ranks, and the first spans.
  static constexpr int max_lanes = 16;
  static constexpr size_t max_spans = 64;

  std::string title;
  int64_t length;
  std::vector<Lane> lanes;
  std::vector<Range> gaps;
  std::vector<Range> overlaps;

  static bool shows(int rank, int world_size) {
    return rank < max_lanes / 2 || rank >= world_size - max_lanes / 2;
  }
};

/// One discrepancy, or one note.
struct Finding {
  Kind kind;
  /// The op, collective or failed check; never a size, rank or line.
  std::string site;
  std::string message;
  std::optional<int> rank;
  Table table;
  std::optional<Shape> local_index;
  std::optional<Shape> global_index;
  std::optional<Element> expected;
  std::optional<Element> actual;
  std::vector<OrderResult> orders;
  Cause cause = Cause::subject;
  std::string property;
  std::string subject;

  /// `property/subject/kind/cause/site`
  std::string id() const;
};

/// What the judge says of one case: the first cause of failure, if any, and notes.
struct Verdict {
  std::optional<Finding> finding;
  std::vector<Finding> notes;
  /// Part of what was asked could not be done, so the case cannot pass, whatever it expects.
  bool incomplete = false;
  /// A difference from a backend or its recording, where the case has a finding already. Each has a
  /// cause of its own, so that excusing one must not hide the other.
  std::optional<Finding> mismatch;

  /// Whether `add` would keep a finding of this kind and site; asking first saves describing it.
  bool wants(Kind kind, std::string_view site = {}) const;
  /// Keeps the finding of the earliest kind, a mismatch that comes after it, and the first note of
  /// each kind and site.
  void add(Finding found);

  bool has(Kind kind) const;
  bool skipped() const { return !finding && has(Kind::refused); }
  /// The finding or note with this id, or null.
  const Finding* find(std::string_view id) const;
};

}  // namespace rankcheck
