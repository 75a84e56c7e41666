#include "properties/op_order/judge.h"

#include <cmath>

#include "local_tensor/scalar.h"
#include "properties/judge/pending_reduction.h"
#include "properties/judge/reduced.h"
#include "properties/op_order/elementwise_op.h"

namespace rankcheck {
namespace {

/// Whether no partial sum of the element can overflow, saturate or wrap.
bool sums_within_range(std::span<const Tensor> terms, int64_t index) {
  const DType dtype = terms[0].dtype();
  double positive = 0;
  double negative = 0;
  for (const Tensor& term : terms)
    (term.value(index) < 0 ? negative : positive) += term.value(index);
  return positive < to_double(dtype, highest(dtype)) &&
         (negative == 0 || negative > to_double(dtype, lowest(dtype)));
}

/// The ways in which a result may differ from op(ideal reduction) by rounding or order alone.
class OpExplainer {
 public:
  OpExplainer(const Case& given, const ElementwiseOp& op, PendingReduction& pending)
      : profile_(given.profile),
        dtype_(given.inputs[0].dtype),
        op_(op),
        keeps_order_(op.kind() == OpKind::add || op.kind() == OpKind::to ||
                     given.args.number("other") > 0),
        pending_(pending) {}

  void explain(Unexplained& elements) const {
    const Transform apply = std::cref(op_);
    if (pending_.axes().empty()) return;
    explain_distributed_op(elements);
    pending_.explain(elements, {}, profile_, apply);
    if (!pending_.has(ReduceOp::avg) || !is_floating(dtype_)) return;
    pending_.explain(elements, scaled_first(), profile_, apply);
  }

  /// The op on what the profile's all-reduces give, one mesh dim after another.
  Tensor likeliest(std::span<const Tensor> terms, bool sharded) const {
    const std::vector<std::optional<int>> no_receivers(pending_.axes().size());
    return op_(pending_.by_profile(terms, scaled_first(), profile_, no_receivers,
                                   /*last_first=*/sharded));
  }

 private:
  /// A backend may scale the terms instead of their sum. Its way with NaN and Inf is not excused.
  Arithmetic scaled_first() const {
    const Arithmetic own = profile_.arithmetic();
    return {.average_premultiplies = own.average_premultiplies,
            .fuses_multiply_add = own.fuses_multiply_add};
  }

  /// A mesh dim of one rank reduces nothing.
  bool reduces_by(ReduceOp op) const {
    return std::any_of(pending_.axes().begin(), pending_.axes().end(), [&](const auto& axis) {
      return axis.reduction.op == op && axis.group.size() > 1;
    });
  }

  /// Whether, in exact arithmetic, the op on each term reduces to the op on their reduction.
  bool distributes(const Unexplained& elements, std::span<const Tensor> mapped,
                   int64_t index) const {
    const bool has_sum = reduces_by(ReduceOp::sum);
    if (!sums_within_range(elements.terms, index) || !sums_within_range(mapped, index))
      return false;
    const OpKind kind = op_.kind();
    const bool affine = kind == OpKind::mul || kind == OpKind::div || kind == OpKind::to ||
                        (kind == OpKind::add && !has_sum);
    if (affine && (keeps_order_ || !(reduces_by(ReduceOp::max) || reduces_by(ReduceOp::min))))
      return true;
    // An op that is constant over the span of the terms, of which an average is then that constant.
    const Tensor expected = op_(pending_.ideal(element_terms(elements, index)));
    return !has_sum && std::all_of(mapped.begin(), mapped.end(), [&](const Tensor& term) {
      return term.bits(index) == expected.bits(0);
    });
  }

  static std::vector<Tensor> element_terms(const Unexplained& elements, int64_t index) {
    return Unexplained::select(elements.terms, elements.observed, {index}).terms;
  }

  /// Applying a linear op before a sum is right, though it rounds in other places.
  void explain_distributed_op(Unexplained& elements) const {
    const bool averages = reduces_by(ReduceOp::avg);
    const bool linear_reduction = averages ? is_floating(dtype_) : reduces_by(ReduceOp::sum);
    if (!linear_reduction || !is_floating(op_.result_dtype()) || elements.empty()) return;
    std::vector<Tensor> mapped;
    mapped.reserve(elements.terms.size());
    for (const Tensor& term : elements.terms) mapped.push_back(op_(term));
    const Tensor expected = op_(pending_.ideal(elements.terms));
    std::vector<int64_t> eligible;
    for (int64_t i = 0; i < elements.size(); ++i) {
      const bool finite =
          std::isfinite(elements.observed.value(i)) && std::isfinite(expected.value(i));
      if (finite && distributes(elements, mapped, i)) eligible.push_back(i);
    }
    Unexplained rest = Unexplained::select(mapped, elements.observed, eligible);
    if (!rest.empty()) rest.discard_matching(pending_.ideal(rest.terms));
    pending_.explain(rest, profile_.arithmetic(), profile_);
    elements.discard([&](int64_t i) {
      return std::binary_search(eligible.begin(), eligible.end(), i) &&
             !std::binary_search(rest.positions.begin(), rest.positions.end(), i);
    });
  }

  const Profile& profile_;
  DType dtype_;
  const ElementwiseOp& op_;
  /// For the ops that can distribute: whether a greater input never gives a smaller result.
  bool keeps_order_;
  PendingReduction& pending_;
};

}  // namespace

void judge_op_order(const Evidence& evidence, Verdict& verdict) {
  const Case& given = evidence.given;
  const Mesh& mesh = given.mesh;
  const LocalTensor& input = evidence.inputs.local[0];
  const DType dtype = given.inputs[0].dtype;
  const ElementwiseOp op(given.args, dtype);
  if (!check_output_count(evidence, 1, verdict)) return;
  const std::optional<LocalTensor> output =
      collect_placed_output(evidence, 0, input.shape, verdict);
  if (!output || !check_structure(op.name(), *output, op.result_dtype(), verdict)) return;

  const MeshDims partial = mesh_dims(input.placements, Placement::Kind::partial);
  const bool sharded = has_kind(input.placements, Placement::Kind::shard);
  PendingReduction pending = PendingReduction::of(mesh, 0, input.placements, partial, dtype);
  const OpExplainer explainer(given, op, pending);
  const auto check_shard = [&](const ShardTerms& shard) {
    const Tensor expected = op(pending.ideal(shard.terms));
    check_reduced(
        {op.name(), shard.rank, shard.layout, shard.terms, shard.observed, expected, expected,
         shard.observed == expected ? expected : explainer.likeliest(shard.terms, sharded),
         [&](Unexplained& elements) { explainer.explain(elements); }, Kind::rounding,
         pending.has(ReduceOp::avg) ? Kind::backend_dependent : Kind::order_dependent, false,
         [&](const Shape& index) {
           return element_table(index, shard.rank, {{"input", &input}, {"output", &*output}});
         }},
        verdict);
  };
  for_each_shard(evidence, partial, *output,
                 mesh_dims(output->placements, Placement::Kind::partial), check_shard);
}

}  // namespace rankcheck
