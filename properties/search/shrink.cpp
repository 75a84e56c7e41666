#include "properties/search/shrink.h"

#include "properties/search/simplicity.h"
#include "properties/validate.h"

namespace rankcheck {
namespace {

/// About the time that a run takes, in units of one element's handling.
double work_of(const Property& property, const Case& given) {
  constexpr double per_case = 4096;
  constexpr double per_rank = 2048;
  return per_case + per_rank * given.mesh.world_size() + memory_needed_bytes(property, given);
}

}  // namespace

Simplifications::Simplifications(const Property& property, Case start, Edits first)
    : property_(&property), start_(std::move(start)), edits_(std::move(first)) {}

std::optional<Case> Simplifications::operator()() {
  for (;;) {
    // Lists are made as they are reached, since most steps end within the first.
    while (next_edit_ == edits_.size()) {
      switch (next_list_++) {
        case 0: add_size_edits(*property_, start_, edits_); break;
        case 1: add_setting_edits(*property_, start_, edits_); break;
        case 2: add_joint_edits(start_, edits_); break;
        case 3: add_value_edits(start_, edits_); break;
        default: return std::nullopt;
      }
    }
    Case candidate = start_;
    try {
      edits_[next_edit_++](candidate);
      property_->repair(candidate);
      if (!is_simpler(*property_, candidate, start_)) continue;
      validate_case(*property_, candidate);
      require_memory(*property_, candidate);
      return candidate;
    } catch (const BadInput&) {
      continue;  // The edit does not apply to this case.
    }
  }
}

Case stripped(Case given) {
  return {std::move(given.property), std::move(given.subject), given.mesh,
          std::move(given.inputs),   std::move(given.args),    given.profile};
}

SameFinding::SameFinding(const Property& property, const Case& start, Finding finding,
                         Evaluator evaluator)
    : property_(property),
      profile_(start.profile),
      finding_(std::move(finding)),
      id_(finding_.id()),
      evaluator_(std::move(evaluator)),
      work_left_(0x1p30 + 4 * work_of(property, start)) {}

bool SameFinding::operator()(const Case& candidate) {
  // What one backend does says nothing of another, even if both give this id.
  if (finding_.cause == Cause::backend && candidate.profile != profile_) return false;
  const double work = work_of(property_, candidate);
  if (work > work_left_) return false;
  work_left_ -= work;
  try {
    const Verdict verdict = evaluator_(property_, candidate);
    const Finding* same = verdict.find(id_);
    if (same != nullptr) finding_ = *same;
    return same != nullptr;
  } catch (const OutOfMemory&) {
    return false;
  }
}

Case shrink(const Property& property, Case failing,
            const std::function<bool(const Case&)>& still_fails) {
  for (Simplifications next(property, failing); std::optional<Case> candidate = next();) {
    if (!still_fails(*candidate)) continue;
    failing = std::move(*candidate);
    next = Simplifications(property, failing);
  }
  return failing;
}

}  // namespace rankcheck
