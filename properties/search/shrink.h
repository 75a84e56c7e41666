#pragma once

#include "properties/search/edits.h"

namespace rankcheck {

/// The valid cases that are one edit away from a case, and simpler. The property must outlive it.
class Simplifications {
 public:
  /// The edits in `first` are tried before the usual ones.
  Simplifications(const Property& property, Case start, Edits first = {});

  /// The next one, or nothing once all have been given.
  std::optional<Case> operator()();

 private:
  const Property* property_;
  Case start_;
  int next_list_ = 0;
  Edits edits_;
  size_t next_edit_ = 0;
};

/// The case without what describes or constrains one run of it: name, source, expect and outputs.
Case stripped(Case given);

using Evaluator = std::function<Verdict(const Property&, const Case&)>;

/// Whether a case still shows a finding with the same id. It stops saying yes after a fixed amount
/// of work, so that shrinking ends soon, and at the same point on every machine.
class SameFinding {
 public:
  SameFinding(const Property& property, const Case& start, Finding finding, Evaluator evaluator);

  bool operator()(const Case& candidate);
  /// The finding as the last case that was accepted shows it.
  const Finding& finding() const { return finding_; }

 private:
  const Property& property_;
  Profile profile_;
  Finding finding_;
  std::string id_;
  Evaluator evaluator_;
  double work_left_;
};

/// Takes the first simplification that still fails, again and again, until there is none.
Case shrink(const Property& property, Case failing,
            const std::function<bool(const Case&)>& still_fails);

}  // namespace rankcheck
