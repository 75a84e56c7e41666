#include "properties/equivalence.h"

#include <cmath>

#include "local_tensor/cast.h"
#include "local_tensor/scalar.h"
#include "properties/judge/compare.h"
#include "properties/judge/pending_reduction.h"
#include "properties/search/draw.h"
#include "properties/search/draw_values.h"

namespace rankcheck {
namespace {

Tensor with_one_nan(const Tensor& tensor) {
  return has_nonfinite(tensor) ? map_elements(tensor, [](auto value) { return value; }) : tensor;
}

class EquivalenceProperty final : public Property {
 public:
  explicit EquivalenceProperty(Equivalence claim)
      : Property({.name = claim.name,
                  .claim = "the distributed result equals the unsharded one",
                  .example_placement =
                      claim.placements.empty() ? Placement::shard(0) : claim.placements.back()}),
        claim_(std::move(claim)) {
    for (const Placement& placement : claim_.placements) {
      if (placement.is_partial() || placement.dim < 0 ||
          placement.dim >= claim_.ndim.value_or(max_tensor_dims)) {
        throw BadInput("{}: the input cannot have the placement {}", name(), to_string(placement));
      }
      if (placement.is_shard()) least_dims_ = std::max(least_dims_, placement.dim + 1);
    }
    if (claim_.dtypes.empty() || !claim_.unsharded)
      throw BadInput("{}: needs a function and a dtype", name());
  }

  void validate(const Case& given) const override {
    const Input& input = given.inputs[0];
    if (std::find(claim_.dtypes.begin(), claim_.dtypes.end(), input.dtype) == claim_.dtypes.end()) {
      throw BadInput("inputs[0].dtype: {} is not claimed for {}", name(),
                     rankcheck::name(input.dtype));
    }
    if (claim_.ndim && std::ssize(input.shape) != *claim_.ndim) {
      throw BadInput("inputs[0].shape: {} takes {} dims", name(), *claim_.ndim);
    }
    if (!claim_.placements.empty() && input.placements != claim_.placements) {
      throw BadInput("inputs[0].placements: {} takes {}", name(), to_string(claim_.placements));
    }
  }

  /// A seed's values are not whole, so their sums would depend on the order.
  std::vector<Tensor> terms(const Case& given, size_t input) const override {
    std::vector<Tensor> made = given.terms(input);
    if (given.inputs[input].seed && is_floating(made[0].dtype())) {
      made[0] = map_elements(made[0], [](auto value) { return std::round(value * 64); });
    }
    return made;
  }

  bool is_defined(const Inputs& inputs) const override {
    try {
      claim_.unsharded(inputs.terms[0][0]);
      return true;
    } catch (const OutOfMemory&) {
      throw;
    } catch (const std::exception&) {
      return false;
    }
  }

  void judge(const Evidence& evidence, Verdict& verdict) const override {
    const Mesh& mesh = evidence.given.mesh;
    const Tensor& whole = evidence.inputs.terms[0][0];
    const Tensor expected = with_one_nan(claim_.unsharded(whole));
    if (!check_output_count(evidence, 1, verdict)) return;
    std::vector<Output> outputs = evidence.outputs;
    for (Output& output : outputs) {
      output[0].tensor = with_one_nan(output[0].tensor);
      if (output[0].placements.empty()) output[0].placements.resize(mesh.ndim());
    }
    const auto result = collect_placed_output({evidence.given, evidence.inputs, outputs}, 0,
                                              expected.shape(), verdict);
    if (!result || !check_structure("result", *result, expected.dtype(), verdict)) return;
    const Tainted tainted = has_nonfinite(whole) ? [](const Shape&) { return true; } : Tainted();
    const MeshDims pending = mesh_dims(result->placements, Placement::Kind::partial);
    if (pending.empty()) return check_holds("result", *result, {&expected, 1}, verdict, tainted);
    const Tensor total =
        with_one_nan(PendingReduction::of(mesh, 0, result->placements, pending, expected.dtype())
                         .ideal(result->terms()));
    check_bits("result", 0, whole_layout(expected.shape()), total, expected, verdict, tainted);
  }

  void draw(Draw& draw, Case& drawn) const override {
    const bool fixed = !claim_.placements.empty();
    drawn.mesh = fixed ? draw.mesh_of(static_cast<int>(claim_.placements.size())) : draw.mesh();
    const int ndim = claim_.ndim.value_or(std::max(least_dims_, draw.tensor_dims()));
    Input& input = drawn.inputs.emplace_back();
    input.dtype = claim_.dtypes[draw.below(claim_.dtypes.size())];
    input.placements = fixed ? claim_.placements : draw.placements(drawn.mesh, ndim, {});
    input.shape = draw.shape(drawn.mesh, ndim, {input.placements});
    Tensor& values = input.terms.emplace_back(Tensor::uninitialized(input.dtype, input.shape));
    const auto [low, high] = draw.pick<std::pair<int, int>>({{-9, 9}, {-9, 9}, {1, 9}, {-9, -1}});
    for (int64_t i = 0; i < values.numel(); ++i)
      values.set_bits(i, from_integer(input.dtype, draw.between(low, high)));
    if (is_floating(input.dtype) && draw.chance(0.3))
      plant_special_values(draw, input.terms, Planting::exact);
  }

 private:
  Equivalence claim_;
  int least_dims_ = 0;
};

}  // namespace

std::unique_ptr<Property> make_equivalence(Equivalence claim) {
  return std::make_unique<EquivalenceProperty>(std::move(claim));
}

}  // namespace rankcheck
