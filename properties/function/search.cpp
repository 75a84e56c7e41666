#include "properties/function/search.h"

namespace rankcheck {
namespace {

struct Attempt {
  Resizing resizing;
  ValueStyle style;
  bool keep_integers;
};

/// Each is nearer to the examples than the one before.
constexpr std::array<Attempt, 7> layout_attempts = {{
    {Resizing::by_position, ValueStyle::ordinary, false},
    {Resizing::by_length, ValueStyle::ordinary, false},
    {Resizing::by_position, ValueStyle::fractions, true},
    {Resizing::by_length, ValueStyle::fractions, true},
    {Resizing::none, ValueStyle::ordinary, true},
    {Resizing::none, ValueStyle::fractions, true},
    {Resizing::none, ValueStyle::example, true},
}};

bool has_placement(const Case& given, Placement::Kind kind) {
  return std::any_of(given.inputs.begin(), given.inputs.end(), [&](const Input& input) {
    return !mesh_dims(input.placements, kind).empty();
  });
}

Finding about(const Case& given, Finding finding) {
  finding.property = given.property;
  finding.subject = given.subject;
  return finding;
}

/// DTensor plans once per layout, so further values are cheap. Most go where it kept a shard or a
/// Partial, since an op on gathered tensors is the plain op.
std::vector<ValueStyle> further_styles(Random& random, const Case& given, bool stays_distributed) {
  using enum ValueStyle;
  if (!stays_distributed) return {random.pick({special, special, special, edges, ties})};
  const ValueStyle benign = random.pick({ties, ties, fractions, example});
  if (has_placement(given, Placement::Kind::partial)) return {benign, packed, special, edges};
  return {benign, special, edges};
}

}  // namespace

Case Search::blank_case() const {
  return {.property = "torch-check", .subject = options_.subject, .profile = options_.profile};
}

Search::Progress Search::explore(const Code& code, std::span<const Tensor> examples,
                                 std::span<const Mesh> meshes, int64_t cases, bool backward) {
  if (examples.empty() || meshes.empty()) throw BadInput("a search needs an example and a mesh");
  const DrawOptions unused;
  Progress progress;
  // Code that rejects nearly everything must not keep the search going.
  for (int64_t left = cases + theme_count; progress.cases < cases && left > 0; --left) {
    const int64_t layout = layouts_++;
    Draw draw(mix64(options_.seed) + layout, unused);
    Case drawn = blank_case();
    // There is an odd number of themes, so each takes turns with and without gradients.
    if (backward && layout % 2 == 1) drawn.args.set("backward", int64_t{1});
    const auto theme = static_cast<Theme>(layout % theme_count);
    const size_t first = draw.pick({0, 0, 0, 0, 0, 1, 1, 4});
    for (const Attempt& attempt : std::span(layout_attempts).subspan(first)) {
      draw_layout_like(draw, examples, meshes, theme, attempt.resizing, drawn);
      const bool partial = has_placement(drawn, Placement::Kind::partial);
      if (!partial && !has_placement(drawn, Placement::Kind::shard)) break;
      drawn.profile = partial ? Profile::ideal() : options_.profile;
      draw_values_like(draw, examples, attempt.style, attempt.keep_integers, drawn);
      const std::optional<Judgement> result = judge(code, drawn, progress);
      if (!result) continue;
      if (result->verdict.finding || result->verdict.skipped()) break;
      for (const ValueStyle style : further_styles(draw, drawn, result->stays_distributed)) {
        draw_values_like(draw, examples, style, attempt.keep_integers, drawn);
        judge(code, drawn, progress);
      }
      break;
    }
  }
  ++sources_;
  return progress;
}

Search::Progress Search::try_case(const Code& code, const Mesh& mesh, Args args) {
  Case given = blank_case();
  given.mesh = mesh;
  given.args = std::move(args);
  Progress progress;
  judge(code, given, progress);
  ++sources_;
  return progress;
}

void Search::add(const Case& given, Verdict verdict) {
  record(nullptr, given, std::move(verdict));
  ++sources_;
}

std::optional<Judgement> Search::judge(const Code& code, const Case& given, Progress& progress) {
  Judgement judgement = judge_code(code, given);
  if (judgement.rejection) {
    if (dropped_++ == 0) first_rejection_ = *judgement.rejection;
    return std::nullopt;
  }
  ++progress.cases;
  if (!judgement.verdict.skipped()) {
    ++progress.compared;
    progress.backward += static_cast<int>(given.args.has("backward"));
    progress.distributed += static_cast<int>(judgement.stays_distributed);
  }
  record(given.inputs.empty() ? nullptr : &code, given, judgement.verdict);
  return judgement;
}

void Search::record(const Code* code, const Case& given, Verdict verdict) {
  Judged judged{given.profile, {.nonfinite = has_nonfinite_input(given)}, std::move(verdict.notes)};
  for (const Input& input : given.inputs) {
    judged.traits.include(input.shape, given.mesh, input.placements);
  }
  for (Finding& note : judged.notes) note = about(given, std::move(note));
  if (verdict.finding) {
    const auto triggers = [&](const Case& of) { return code ? triggers_of(of) : Triggers(); };
    judged.fault = known_fault(*verdict.finding, triggers(given));
    if (!judged.fault) {
      Failure failure{given, std::move(*verdict.finding)};
      if (code != nullptr)
        failure = shrink_failure(*code, std::move(failure), options_.shrink_runs);
      judged.fault = faults_.size();
      faults_.push_back({failure, triggers(failure.given), sources_});
    }
  }
  judged_.push_back(std::move(judged));
}

std::optional<size_t> Search::known_fault(const Finding& finding, Triggers triggers) const {
  std::optional<size_t> best;
  for (size_t index = 0; index < faults_.size(); ++index) {
    const Fault& known = faults_[index];
    if (!is_alike(finding, known.finding) || (known.triggers & ~triggers).any()) continue;
    if (!best || known.triggers.count() < faults_[*best].triggers.count()) best = index;
  }
  return best;
}

size_t Search::representative(size_t fault) const {
  return known_fault(faults_[fault].finding, faults_[fault].triggers).value_or(fault);
}

Finding labelled_finding(const Search::Fault& fault) {
  Finding finding = about(fault.given, fault.finding);
  char separator = ':';
  for (size_t i = 0; i < trigger_names.size(); ++i) {
    if (!fault.triggers[i]) continue;
    finding.site += std::exchange(separator, '+');
    finding.site += trigger_names[i];
  }
  return finding;
}

}  // namespace rankcheck
