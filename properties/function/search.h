#pragma once

#include "properties/function/extremum_rule.h"
#include "properties/function/layouts.h"
#include "properties/function/shrinking.h"
#include "properties/function/values.h"

namespace rankcheck {

struct CodeSearchOptions {
  std::string subject;
  uint64_t seed = 0;
  /// For cases without a Partial input. Those with one run under `ideal`.
  Profile profile;
  /// The calls on the ranks that shrinking one finding may take.
  int64_t shrink_runs = 0;
};

/// Checks one subject, which may come as several pieces of code, and keeps each fault once. If the
/// code throws, the search keeps what it has found and can go on.
class Search {
 public:
  /// A case that was judged. Its finding, if it has one, is `faults()[*fault]`.
  struct Judged {
    std::string property;
    Profile profile;
    Traits traits;
    std::vector<Finding> notes;
    std::optional<size_t> fault;
  };

  struct Fault : Failure {
    Triggers triggers;
    /// Which call of a method that judges found it, counted from 0.
    size_t source;
    const void* code;
  };

  struct Progress {
    /// Cases that were judged, and of them those whose values were compared or that failed.
    int64_t cases = 0;
    int64_t compared = 0;
    /// Of those, the ones that failed, that had gradients, whose results stayed sharded or Partial,
    /// and whose results stayed Partial.
    int64_t failed = 0;
    int64_t backward = 0;
    int64_t distributed = 0;
    int64_t pending = 0;
  };

  /// What an op that keeps a Partial maximum or minimum makes of it, and where that is wrong.
  struct ExtremumRule {
    ReduceOp after;
    Counterexamples counterexamples;
  };

  explicit Search(CodeSearchOptions options) : options_(std::move(options)) {}

  /// Judges about `cases` variations of the examples, and shrinks each new fault. With `backward`
  /// half of them have that arg.
  Progress explore(const Code& code, std::span<const Tensor> examples, std::span<const Mesh> meshes,
                   int64_t cases, bool backward);

  /// Judges one layout, with several sets of values.
  Progress explore_layout(const Code& code, std::span<const Tensor> examples,
                          std::span<const Mesh> meshes, Theme theme, bool backward);

  /// Decides the rule for all values of a 16-bit dtype, and judges its counterexamples as cases.
  /// Nothing unless the code maps one tensor elementwise and keeps it a Partial maximum or minimum.
  std::optional<ExtremumRule> tabulate(const Code& code, DType dtype, ReduceOp before);

  /// Judges code that brings its own tensors. Callers give the simplest cases first.
  Progress try_case(const Code& code, const Mesh& mesh, Args args);

  /// Takes in a case that another judge has seen.
  void add(const Case& given, Verdict verdict);

  const CodeSearchOptions& options() const { return options_; }
  const std::vector<Judged>& judged() const { return judged_; }
  const std::vector<Fault>& faults() const { return faults_; }
  /// The finding that stands for a fault: of the same code's, the one with the fewest triggers.
  size_t representative(size_t fault) const;
  /// How many variations the plain call rejected, and why it did the first.
  int64_t dropped() const { return dropped_; }
  const std::string& first_rejection() const { return first_rejection_; }

 private:
  Case blank_case() const;
  void judge_layout(const Code& code, std::span<const Tensor> examples,
                    std::span<const Mesh> meshes, Theme theme, bool backward, Progress& progress);
  /// Nothing if the plain call rejects the case.
  std::optional<Judgement> judge(const Code& code, const Case& given, Progress& progress);
  void record(const Code* code, const Case& given, Verdict verdict);
  std::optional<size_t> known_fault(const Finding& finding, Triggers triggers,
                                    const Code* code) const;

  CodeSearchOptions options_;
  std::vector<Judged> judged_;
  std::vector<Fault> faults_;
  int64_t layouts_ = 0;
  size_t sources_ = 0;
  int64_t dropped_ = 0;
  std::string first_rejection_;
};

/// The fault's finding, with its triggers in the site: `output:shard+uneven`.
Finding labelled_finding(const Search::Fault& fault);

}  // namespace rankcheck
