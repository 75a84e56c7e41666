#pragma once

#include <gmock/gmock.h>

#include "properties/evaluate.h"
#include "reports/case_json.h"

namespace rankcheck {

/// Sanitizers slow a case down fifty-fold, so they get this fraction of the seeds and runs.
#if defined(__SANITIZE_ADDRESS__)
inline constexpr int sanitizer_divisor = 20;
#else
inline constexpr int sanitizer_divisor = 1;
#endif

inline const Registry& builtins() {
  static const Registry registry;
  return registry;
}

/// `keys` is the inside of a case's JSON object, without `format`.
inline Case case_of(const std::string& keys, const Registry& registry = builtins()) {
  return read_case(Field(parse_json(R"({"format": 1, )" + keys + "}")), registry);
}

inline Verdict verdict_of(const std::string& keys) {
  const Case given = case_of(keys);
  return evaluate(builtins().property(given.property), given);
}

/// Judges `subject` in place of the case's own.
inline Verdict verdict_of(Case given, const SubjectFunction& subject) {
  Registry registry;
  registry.property(given.property).add_subject({"mine", "", subject});
  given.subject = "mine";
  return evaluate(registry.property(given.property), given);
}

inline Verdict verdict_of(const std::string& keys, const SubjectFunction& subject) {
  return verdict_of(case_of(keys), subject);
}

/// The reference subject, with `tamper` applied to what each rank returns.
inline SubjectFunction tampered(const std::function<void(Rank&, Output&)>& tamper) {
  return [tamper](Rank& rank, const Case& given, std::span<const Tensor> inputs) {
    Output output =
        builtins().property(given.property).subject("reference").run(rank, given, inputs);
    tamper(rank, output);
    return output;
  };
}

/// `kind/cause` of the finding, else the kinds of the notes, else `pass`.
inline std::string outcome_of(const Verdict& verdict) {
  if (verdict.finding)
    return fmt::format("{}/{}", name(verdict.finding->kind), name(verdict.finding->cause));
  std::vector<std::string_view> kinds;
  kinds.reserve(verdict.notes.size());
  for (const Finding& note : verdict.notes) kinds.push_back(name(note.kind));
  return kinds.empty() ? "pass" : fmt::to_string(fmt::join(kinds, " "));
}

}  // namespace rankcheck
