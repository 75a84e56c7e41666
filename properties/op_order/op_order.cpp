#include "properties/op_order/op_order.h"

#include "local_tensor/fold.h"
#include "local_tensor/redistribute.h"
#include "local_tensor/slicing.h"
#include "properties/op_order/elementwise_op.h"
#include "properties/op_order/judge.h"
#include "properties/search/draw.h"

namespace rankcheck {
namespace {

Tensor apply_op(const Case& given, const Tensor& tensor) {
  return ElementwiseOp(given.args, tensor.dtype())(tensor);
}

using FoldTerms = Tensor (*)(std::span<const Tensor> terms, Reduction reduction);

/// The step of min is `result < term ? result : term`, and every comparison with NaN is false.
Tensor fold_by_comparing(std::span<const Tensor> terms, Reduction reduction) {
  if (!selects(reduction.op)) return fold_ideal(terms, reduction);
  const Reducer reducer({.min_max = NanRule::keep_own}, terms[0].dtype(), reduction,
                        static_cast<int>(terms.size()));
  Tensor result = terms[0];
  std::byte* running = result.mutable_data();
  for (const Tensor& term : terms.subspan(1))
    reducer.absorb(term.data(), running, running, result.numel());
  return result;
}

/// No backend's arithmetic touches the terms, so the result is the same on every profile.
template <FoldTerms Fold>
Output gather_fold_apply(Rank& rank, const Case& given, std::span<const Tensor> inputs) {
  const Placements& placements = given.inputs[0].placements;
  Tensor local = inputs[0];
  for (const int dim : mesh_dims(placements, Placement::Kind::partial)) {
    const Communicator group = rank.along(dim);
    // Each member folds one slice, so that the group's work is not repeated by all of it.
    const int64_t slice = ceil_divide(local.numel(), group.size());
    const Tensor received = group.all_to_all(resize(local.flatten(), {slice * group.size()}));
    std::vector<Tensor> terms;
    terms.reserve(group.size());
    for (int member = 0; member < group.size(); ++member)
      terms.push_back(received.view(member * slice, {slice}));
    local = group.all_gather(Fold(terms, placements[dim].op)).view(0, local.shape());
  }
  return {{apply_op(given, local), without_partials(placements)}};
}

Output apply_to_terms(Rank& /*rank*/, const Case& given, std::span<const Tensor> inputs) {
  return {{apply_op(given, inputs[0]), given.inputs[0].placements}};
}

Output reduce_then_apply(Rank& rank, const Case& given, std::span<const Tensor> inputs) {
  const Input& input = given.inputs[0];
  const Placements reduced = without_partials(input.placements);
  return {{apply_op(given, redistribute(rank, inputs[0], input.shape, input.placements, reduced)),
           reduced}};
}

std::vector<ArgSpec> op_order_args() {
  std::vector<ArgSpec> specs = {{"op", ArgSpec::Type::choice, op_names},
                                {"dtype", ArgSpec::Type::dtype}};
  for (const OpKind kind : {OpKind::nan_to_num, OpKind::clamp, OpKind::threshold, OpKind::add}) {
    for (const std::string_view scalar : scalars_of(kind))
      specs.push_back({scalar, ArgSpec::Type::number});
  }
  return specs;
}

class OpOrderProperty final : public Property {
 public:
  OpOrderProperty()
      : Property({.name = "op-order",
                  .claim = "an op on a distributed tensor equals the op on the whole",
                  .args = op_order_args(),
                  .takes_partial = true,
                  .example_args = {{"op", "relu"}},
                  .example_placement = Placement::partial()}) {
    add_subject({"reference", "gathers the terms, folds them itself, then applies the op",
                 gather_fold_apply<fold_ideal>, Subject::Role::reference});
    add_subject({"keep-partial", "applies the op to each term and leaves the reduction pending",
                 apply_to_terms, Subject::Role::faulty});
    add_subject({"reduce-first", "has the backend reduce the terms, then applies the op",
                 reduce_then_apply, Subject::Role::faulty});
    add_subject({"compare-and-keep", "folds min and max by one comparison, which NaN always fails",
                 gather_fold_apply<fold_by_comparing>, Subject::Role::faulty});
  }

  void validate(const Case& given) const override { recorded_dtype(given); }

  void judge(const Evidence& evidence, Verdict& verdict) const override {
    judge_op_order(evidence, verdict);
  }

  void draw(Draw& draw, Case& drawn) const override {
    drawn.mesh = draw.mesh(0.6);
    const int ndim = draw.tensor_dims();
    Input& input = drawn.inputs.emplace_back();
    input.placements = draw.placements(drawn.mesh, ndim, {.partial = 0.5, .op = draw.partial_op()});
    input.dtype = draw.reducible_dtype(drawn.profile, {input.placements});
    input.shape = draw.shape(drawn.mesh, ndim, {input.placements});
    draw.fill(input, drawn.mesh);

    auto kind = static_cast<OpKind>(draw.chance(0.15) ? 0 : draw.below(op_names.size()));
    if (input.dtype == DType::boolean) kind = OpKind::to;
    drawn.args.set("op", std::string(op_names[static_cast<size_t>(kind)]));
    if (kind == OpKind::to) drawn.args.set("dtype", draw.dtype());
    const bool compares = kind == OpKind::clamp || kind == OpKind::threshold;
    for (const std::string_view scalar : scalars_of(kind)) {
      const bool optional = kind == OpKind::nan_to_num ||
                            (kind == OpKind::clamp && scalar == "min") ||
                            (kind == OpKind::clamp && drawn.args.has("min"));
      if (optional && draw.chance(0.5)) continue;
      const bool whole = compares && !is_floating(input.dtype);
      drawn.args.set(scalar, whole ? draw.between(input.dtype == DType::uint8 ? 0 : -9, 9)
                                   : number_arg(draw.pick({0.0, 1.0, -1.0, 2.0, 3.0, -5.0, 9.0, 0.5,
                                                           0.1, -1.5, 1e4})));
    }
  }

  double working_bytes(const Case& given) const override {
    const Input& input = given.inputs[0];
    const int copies = given.mesh.world_size() /
                       given.mesh.size(mesh_dims(input.placements, Placement::Kind::shard));
    const double widening = static_cast<double>(size_bytes(recorded_dtype(given))) /
                            static_cast<double>(size_bytes(input.dtype));
    return whole_bytes(input) * (copies + 1) * std::max(widening, 1.0);
  }

  DType recorded_dtype(const Case& given) const override {
    return ElementwiseOp(given.args, given.inputs[0].dtype).result_dtype();
  }
};

}  // namespace

std::unique_ptr<Property> make_op_order_property() { return std::make_unique<OpOrderProperty>(); }

}  // namespace rankcheck
