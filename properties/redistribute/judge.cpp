#include "properties/redistribute/judge.h"

#include "local_tensor/cast.h"
#include "local_tensor/fold.h"
#include "properties/judge/pending_reduction.h"
#include "properties/judge/reduced.h"

namespace rankcheck {
namespace {

constexpr std::string_view redistribute_site = "output";

/// Compares input and output one term at a time along the `kept` mesh dims, which are Partial in
/// both. The input's other Partial dims are *resolved*, and the output's are *created*.
class TermwiseJudge {
 public:
  TermwiseJudge(const Evidence& evidence, const LocalTensor& output, const MeshDims& kept)
      : evidence_(evidence),
        mesh_(evidence.given.mesh),
        input_(evidence.inputs.local[0]),
        output_(output),
        dtype_(evidence.given.inputs[0].dtype),
        resolved_(partial_dims_except(input_.placements, kept)),
        created_(partial_dims_except(output.placements, kept)) {}

  void run(Verdict& verdict) const {
    if (resolved_.empty() && created_.empty()) {
      return check_holds(redistribute_site, output_, evidence_.inputs.terms[0], verdict);
    }
    PendingReduction pending = PendingReduction::of(mesh_, 0, input_.placements, resolved_, dtype_);
    for_each_shard(evidence_, resolved_, output_, created_,
                   [&](const ShardTerms& shard) { check_shard(shard, pending, verdict); });
  }

 private:
  static MeshDims partial_dims_except(const Placements& placements, const MeshDims& kept) {
    MeshDims dims;
    for (const int dim : mesh_dims(placements, Placement::Kind::partial)) {
      if (std::find(kept.begin(), kept.end(), dim) == kept.end()) dims.push_back(dim);
    }
    return dims;
  }

  /// What `value` adds up to once DTensor has made it into terms along the created dims.
  Tensor split_and_total(Tensor value) const {
    const auto divided = [&](int dim) {
      return output_.placements[dim].op == ReduceOp::sum && !input_.placements[dim].is_shard() &&
             is_floating(dtype_);
    };
    for (const int dim : created_) {
      if (!divided(dim)) continue;
      value = map_elements(
          value, [&]<class Wide>(Wide x) { return x / static_cast<Wide>(mesh_.size(dim)); });
    }
    for (const int dim : created_) {
      const ReduceOp op = output_.placements[dim].op;
      if (divided(dim) || op == ReduceOp::avg)
        value = fold_ideal(std::vector(mesh_.size(dim), value), op);
    }
    return value;
  }

  void check_shard(const ShardTerms& shard, PendingReduction& pending, Verdict& verdict) const {
    const Profile& profile = evidence_.given.profile;
    const Tensor ideal = pending.ideal(shard.terms);
    const Tensor likeliest = shard.observed == ideal ? ideal : likeliest_result(shard, pending);
    const auto explain = [&](Unexplained& elements) {
      if (!created_.empty()) {
        const Transform split = [&](const Tensor& value) { return split_and_total(value); };
        pending.explain(elements, profile.arithmetic(), profile, split);
      }
      pending.explain(elements, profile.arithmetic(), profile);
    };
    const bool by_backend = !resolved_.empty() && profile != Profile::ideal();
    const bool averages =
        pending.has(ReduceOp::avg) || std::any_of(created_.begin(), created_.end(), [&](int dim) {
          return output_.placements[dim].op == ReduceOp::avg;
        });
    check_reduced(
        {redistribute_site, shard.rank, shard.layout, shard.terms, shard.observed, ideal, ideal,
         likeliest, explain, by_backend ? Kind::backend_dependent : Kind::rounding,
         by_backend || !created_.empty() ? Kind::backend_dependent : Kind::order_dependent,
         averages && !pending.has(ReduceOp::sum),
         [&](const Shape& index) {
           return element_table(index, shard.rank, {{"input", &input_}, {"output", &output_}});
         }},
        verdict);
  }

  /// What DTensor's own collectives would give.
  Tensor likeliest_result(const ShardTerms& shard, const PendingReduction& pending) const {
    const Profile& profile = evidence_.given.profile;
    std::vector<std::optional<int>> receivers;
    for (const int dim : resolved_) {
      receivers.push_back(output_.placements[dim].is_shard()
                              ? std::optional(mesh_.coordinate(shard.rank, dim))
                              : std::nullopt);
    }
    const bool sharded = has_kind(input_.placements, Placement::Kind::shard);
    return pending.by_profile(shard.terms, profile.arithmetic(), profile, receivers,
                              /*last_first=*/sharded);
  }

  const Evidence& evidence_;
  const Mesh& mesh_;
  const LocalTensor& input_;
  const LocalTensor& output_;
  DType dtype_;
  MeshDims resolved_;
  MeshDims created_;
};

}  // namespace

void judge_redistribution(const Evidence& evidence, Verdict& verdict) {
  const Input& input = evidence.given.inputs[0];
  const auto& to = evidence.given.args.get<Placements>("to");
  if (!check_output_count(evidence, 1, verdict)) return;
  const LocalTensor output = collect_output(evidence, 0, input.shape, to);
  if (!check_structure(redistribute_site, output, input.dtype, verdict)) return;

  MeshDims kept;
  if (to == input.placements || partials_commute(input.placements, to, input.dtype)) {
    for (const int dim : mesh_dims(to, Placement::Kind::partial)) {
      if (to[dim] == input.placements[dim]) kept.push_back(dim);
    }
  }
  TermwiseJudge(evidence, output, kept).run(verdict);
  if (!verdict.finding || kept.empty()) return;
  // A subject is free to change the terms, so long as they still add up to the tensor.
  verdict = {};
  TermwiseJudge(evidence, output, {}).run(verdict);
}

}  // namespace rankcheck
