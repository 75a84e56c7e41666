#include "properties/function/search.h"

#include <numeric>

#include "properties/judge/differences.h"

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
  return std::any_of(given.inputs.begin(), given.inputs.end(),
                     [&](const Input& input) { return has_kind(input.placements, kind); });
}

/// Dims of one length grow together, and an example may have many of length 1.
bool outgrows(const Case& drawn, std::span<const Tensor> examples) {
  return !std::equal(
      drawn.inputs.begin(), drawn.inputs.end(), examples.begin(),
      [](const Input& input, const Tensor& example) {
        const double elements =
            std::accumulate(input.shape.begin(), input.shape.end(), 1.0, std::multiplies<>());
        return elements <= 64 * std::max(1024.0, static_cast<double>(example.numel()));
      });
}

/// The code's first result, if each of its elements follows from that element of the input alone,
/// as far as a call on the input in another order shows.
std::optional<Tensor> elementwise_table(const Code& code, const Trial& trial) {
  const int64_t count = trial.whole[0].numel();
  // An odd factor makes a permutation that parts all neighbours.
  const auto moved = [&](int64_t index) { return (index * 40503 + 1) % count; };
  Trial shuffled = trial;
  for (int64_t i = 0; i < count; ++i) shuffled.whole[0].set_bits(moved(i), trial.whole[0].bits(i));
  std::vector<Tensor> tables;
  for (const Trial* each : {&trial, &std::as_const(shuffled)}) {
    const PlainRun run = code.plain(*each);
    if (run.results.empty() || !run.unspecified.empty() || run.results[0].shape != Shape{count}) {
      return std::nullopt;
    }
    tables.push_back(run.results[0].tensor);
  }
  for (int64_t i = 0; i < count; ++i) {
    if (!equivalent(tables[0].dtype(), tables[0].bits(i), tables[1].bits(moved(i))))
      return std::nullopt;
  }
  return tables[0];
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
  if (has_placement(given, Placement::Kind::partial))
    return {benign, packed, random.pick({nans, nans, special}), edges};
  return {benign, special, edges};
}

}  // namespace

Case Search::blank_case() const {
  return {.property = "torch-check", .subject = options_.subject, .profile = options_.profile};
}

Search::Progress Search::explore(const Code& code, std::span<const Tensor> examples,
                                 std::span<const Mesh> meshes, int64_t cases, bool backward) {
  ++sources_;
  Progress progress;
  // Code that rejects nearly everything must not keep the search going.
  for (int64_t layout = 0; progress.cases < cases && layout < cases + theme_count; ++layout) {
    // There is an odd number of themes, so each takes turns with and without gradients.
    judge_layout(code, examples, meshes, static_cast<Theme>(layout % theme_count),
                 backward && layout % 2 == 1, progress);
  }
  return progress;
}

Search::Progress Search::explore_layout(const Code& code, std::span<const Tensor> examples,
                                        std::span<const Mesh> meshes, Theme theme, bool backward) {
  ++sources_;
  Progress progress;
  judge_layout(code, examples, meshes, theme, backward, progress);
  return progress;
}

void Search::judge_layout(const Code& code, std::span<const Tensor> examples,
                          std::span<const Mesh> meshes, Theme theme, bool backward,
                          Progress& progress) {
  if (examples.empty() || meshes.empty()) throw BadInput("a search needs an example and a mesh");
  const DrawOptions unused;
  Draw draw(mix64(options_.seed) + layouts_++, unused);
  Case drawn = blank_case();
  if (backward) drawn.args.set("backward", int64_t{1});
  const size_t first = draw.pick({0, 0, 0, 0, 0, 1, 1, 4});
  for (const Attempt& attempt : std::span(layout_attempts).subspan(first)) {
    draw_layout_like(draw, examples, meshes, theme, attempt.resizing, drawn);
    if (outgrows(drawn, examples)) continue;
    const bool partial = has_placement(drawn, Placement::Kind::partial);
    if (!partial && !has_placement(drawn, Placement::Kind::shard)) return;
    drawn.profile = partial ? Profile::ideal() : options_.profile;
    draw_values_like(draw, examples, attempt.style, attempt.keep_integers, drawn);
    const std::optional<Judgement> result = judge(code, drawn, progress);
    if (!result) continue;
    if (result->verdict.finding || result->verdict.skipped()) return;
    for (const ValueStyle style : further_styles(draw, drawn, result->stays_distributed)) {
      draw_values_like(draw, examples, style, attempt.keep_integers, drawn);
      judge(code, drawn, progress);
    }
    return;
  }
}

std::optional<Search::ExtremumRule> Search::tabulate(const Code& code, DType dtype,
                                                     ReduceOp before) {
  ++sources_;
  Case given = blank_case();
  given.mesh = Mesh{2};
  given.profile = Profile::ideal();
  const auto with_terms = [&](const Tensor& a, const Tensor& b) {
    given.inputs = {{dtype, a.shape(), {Placement::partial(before)}, {}, {a, b}}};
    return given;
  };
  std::optional<ExtremumRule> rule;
  const Tensor values = all_values(dtype);
  const Trial trial(with_terms(values, values));
  if (const std::optional<Tensor> table = elementwise_table(code, trial)) {
    const ShardedRun run = code.sharded(trial);
    const Placement kept = run.stopped ? Placement() : run.ranks.at(0).at(0).placements.at(0);
    if (kept.is_partial() && !has_pending_sum({kept})) {
      rule = {kept.op, refute_extremum_rule(dtype, *table, before, kept.op)};
    }
  }
  const Counterexamples found = rule ? rule->counterexamples : Counterexamples();
  Progress progress;
  for (const std::optional<ValuePair>& pair : {found.finite, found.nonfinite}) {
    const auto term = [&](Bits bits) { return values.view(static_cast<int64_t>(bits), {1}); };
    if (pair) judge(code, with_terms(term(pair->first), term(pair->second)), progress);
  }
  return rule;
}

Search::Progress Search::try_case(const Code& code, const Mesh& mesh, Args args) {
  ++sources_;
  Case given = blank_case();
  given.mesh = mesh;
  given.args = std::move(args);
  Progress progress;
  judge(code, given, progress);
  return progress;
}

void Search::add(const Case& given, Verdict verdict) {
  ++sources_;
  record(nullptr, given, std::move(verdict));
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
    progress.failed += static_cast<int>(judgement.verdict.finding.has_value());
    progress.pending += static_cast<int>(judgement.stays_pending);
    progress.backward += static_cast<int>(given.args.has("backward"));
    progress.distributed += static_cast<int>(judgement.stays_distributed);
  }
  record(given.inputs.empty() ? nullptr : &code, given, judgement.verdict);
  return judgement;
}

void Search::record(const Code* code, const Case& given, Verdict verdict) {
  Judged judged{given.property,
                given.profile,
                {.nonfinite = has_nonfinite_input(given)},
                std::move(verdict.notes)};
  for (const Input& input : given.inputs) {
    judged.traits.include(input.shape, given.mesh, input.placements);
  }
  for (Finding& note : judged.notes) note = about(given, std::move(note));
  if (!verdict.finding) {
    judged_.push_back(std::move(judged));
    return;
  }
  Fault fault{{given, std::move(*verdict.finding)},
              code ? triggers_of(given) : Triggers(),
              sources_ - 1,
              code ? code->identity : nullptr};
  std::optional<size_t> known = known_fault(fault.finding, fault.triggers, code);
  if (!known && code != nullptr && needs_cache(*code, fault)) {
    known = known_fault(fault.finding, fault.triggers.set(cache_trigger), code);
  }
  judged.fault = known.value_or(faults_.size());
  judged_.push_back(std::move(judged));
  if (known) return;
  Fault& added = faults_.emplace_back(std::move(fault));
  if (code == nullptr || added.triggers[cache_trigger]) return;
  shrink_failure(*code, added, options_.shrink_runs);
  added.triggers = triggers_of(added.given);
}

std::optional<size_t> Search::known_fault(const Finding& finding, Triggers triggers,
                                          const Code* code) const {
  std::optional<size_t> best;
  for (size_t index = 0; index < faults_.size(); ++index) {
    const Fault& known = faults_[index];
    if (!is_alike(finding, known.finding) || (known.triggers & ~triggers).any()) continue;
    // Only the same code's wrong value accounts for a failure with NaN.
    if (finding.kind != known.finding.kind && (code == nullptr || code->identity != known.code))
      continue;
    if (!best || known.triggers.count() < faults_[*best].triggers.count()) best = index;
  }
  return best;
}

size_t Search::representative(size_t fault) const {
  const Fault& own = faults_[fault];
  const size_t plainest = known_fault(own.finding, own.triggers, nullptr).value_or(fault);
  return faults_[plainest].code == own.code ? plainest : fault;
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
