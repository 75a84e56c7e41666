#include "properties/function/shrinking.h"

#include "local_tensor/scalar.h"
#include "properties/function/layouts.h"
#include "properties/search/shrink.h"

namespace rankcheck {
namespace {

/// What shrinking must leave as it is. The search draws and judges such cases itself.
class SameSignature final : public Property {
 public:
  explicit SameSignature(const Case& start)
      : Property({.name = start.property,
                  .args = {{"backward", ArgSpec::Type::integer}},
                  .max_inputs = max_case_inputs,
                  .takes_partial = true}),
        start_(start),
        triggers_(triggers_of(start)) {}

  void validate(const Case& given) const override {
    const auto alike = [&](const Input& now, const Input& before) {
      return now.dtype == before.dtype && is_unambiguous(now, given.mesh) &&
             (count_elements(now.shape) > 0 || count_elements(before.shape) == 0);
    };
    if (!std::equal(given.inputs.begin(), given.inputs.end(), start_.inputs.begin(),
                    start_.inputs.end(), alike) ||
        given.mesh.world_size() == 1 || given.profile != start_.profile ||
        given.args.get<int64_t>("backward", 1) != 1 || (triggers_of(given) & ~triggers_).any()) {
      throw BadInput("the edit makes another kind of case");
    }
  }

  void repair(Case& edited) const override { write_out_seeds(edited); }
  void judge(const Evidence& /*evidence*/, Verdict& /*verdict*/) const override {}
  void draw(Draw& /*draw*/, Case& /*drawn*/) const override {}

 private:
  Case start_;
  Triggers triggers_;
};

void edit_values(Case& edited, const std::function<double(double)>& edit) {
  for (Input& input : edited.inputs) {
    for (Tensor& term : input.terms) {
      for (int64_t i = 0; i < term.numel() && is_floating(input.dtype); ++i) {
        term.set_bits(i, from_double(input.dtype, edit(term.value(i))));
      }
    }
  }
}

/// Each call on the ranks is slow, so the edits that usually save the most come before the rest.
Edits bold_edits(const Failure& failure) {
  const Case& given = failure.given;
  Edits edits = {[](Case& edited) { edited.args = {}; },
                 [](Case& edited) {
                   edit_values(edited,
                               [](double value) { return std::isfinite(value) ? value : 1; });
                 }};
  add_linked_edits(given, failure.finding.global_index.value_or(Shape{}), edits);
  for (size_t index = 0; index < given.inputs.size(); ++index) {
    edits.emplace_back([index](Case& edited) {
      Input& input = edited.inputs[index];
      input.terms = {reduce_terms(input.terms, edited.mesh, input.placements)};
      input.placements = Placements(edited.mesh.ndim());
    });
  }
  return edits;
}

/// The same values on the opposite ranks.
Case mirrored(Case given) {
  for (Input& input : given.inputs) {
    std::reverse(input.terms.begin(), input.terms.end());
    for (Tensor& term : input.terms) {
      const Tensor before = term;
      for (int64_t i = 0; i < term.numel(); ++i)
        term.set_bits(i, before.bits(term.numel() - 1 - i));
    }
  }
  return given;
}

std::optional<Finding> alike_finding(const Code& code, const Case& given, const Finding& known) {
  std::optional<Finding> found = judge_code(code, given).verdict.finding;
  return found && is_alike(known, *found) ? found : std::nullopt;
}

bool shows_on_gloo(const Code& code, Case given) {
  given.profile = Profile::gloo();
  return judge_code(code, given).verdict.finding.has_value();
}

}  // namespace

Triggers triggers_of(const Case& given) {
  enum : uint8_t { shard, uneven, strided, partial_sum, partial_max_min, nan_inf };
  Triggers triggers;
  Traits traits;
  for (const Input& input : given.inputs) {
    traits.include(input.shape, given.mesh, input.placements);
    for (const Placement& placement : input.placements) {
      if (placement.is_shard()) triggers.set(shard);
      if (placement.split_factor > 1) triggers.set(strided);
      if (placement.is_partial()) {
        triggers.set(has_pending_sum({placement}) ? partial_sum : partial_max_min);
      }
    }
  }
  return triggers.set(uneven, traits.uneven).set(nan_inf, has_nonfinite_input(given));
}

bool is_alike(const Finding& later, const Finding& known) {
  return later.site == known.site && later.cause == known.cause &&
         (later.kind == known.kind ||
          (later.kind == Kind::nonfinite && known.kind == Kind::wrong_value));
}

bool needs_cache(const Code& code, const Failure& failure) {
  return code.afresh && !alike_finding(code.run_by(code.afresh), failure.given, failure.finding) &&
         alike_finding(code, failure.given, failure.finding);
}

void shrink_failure(const Code& code, Failure& failure, int64_t runs) {
  // A candidate must not fail by the plan that the one before it has left in a cache.
  const Code counted = code.run_by([&](const Trial& trial) {
    --runs;
    return code.afresh ? code.afresh(trial) : code.sharded(trial);
  });
  // After a success it goes on from the same place in the list, not from the edits that just
  // failed.
  int64_t tried = 0;
  for (bool whole_pass = true; runs > 0;) {
    const SameSignature property(failure.given);
    Simplifications next(property, failure.given, bold_edits(failure));
    std::optional<Case> candidate = next();
    for (int64_t skipped = 0; candidate && skipped < tried; ++skipped) candidate = next();
    std::optional<Finding> found;
    for (; candidate && runs > 0; candidate = next(), ++tried) {
      found = alike_finding(counted, *candidate, failure.finding);
      if (found) break;
    }
    if (found && candidate) {
      failure = {std::move(*candidate), std::move(*found)};
    } else if (whole_pass) {
      break;
    } else {
      tried = 0;
    }
    whole_pass = tried == 0;
  }
  if (has_nonfinite_input(failure.given) && !shows_on_gloo(counted, failure.given)) {
    const Case other = mirrored(failure.given);
    const std::optional<Finding> found = alike_finding(counted, other, failure.finding);
    if (found && shows_on_gloo(counted, other)) failure = {other, *found};
  }
}

}  // namespace rankcheck
