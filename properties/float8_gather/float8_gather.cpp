#include "properties/float8_gather/float8_gather.h"

#include "local_tensor/cast.h"
#include "properties/float8_gather/expected.h"
#include "properties/float8_gather/subjects.h"
#include "properties/judge/compare.h"
#include "properties/search/draw.h"

namespace rankcheck {
namespace {

void judge_weight(const Evidence& evidence, size_t index, const Recipe& recipe, Verdict& verdict) {
  const Tensor& weight = evidence.inputs.terms[index][0];
  const ExpectedQuantized whole = expect_quantized(weight, recipe);
  const Placements replicated(evidence.given.mesh.ndim());
  const LocalTensor scales =
      collect_output(evidence, 2 * index + 1, whole.scales.shape(), replicated);
  const LocalTensor data = collect_output(evidence, 2 * index, weight.shape(), replicated);
  const bool scales_fit = check_structure("scales", scales, whole.scales.dtype(), verdict);
  if (!check_structure("data", data, recipe.dtype, verdict) || !scales_fit) return;
  if (scales.ranks[0] == whole.scales && data.ranks[0] == whole.data) return;

  Tainted tile_tainted;
  Tainted element_tainted;
  if (has_nonfinite(weight)) {
    tile_tainted = [&](const Shape& tile) {
      return whole.nonfinite[ravel(tile, whole.scales.shape())];
    };
    element_tainted = [&](Shape at) {
      for (size_t dim = 0; dim < at.size(); ++dim) at[dim] /= whole.tile[dim];
      return tile_tainted(at);
    };
  }
  check_holds("scales", scales, {&whole.scales, 1}, verdict, tile_tainted);
  check_holds("data", data, {&whole.data, 1}, verdict, element_tainted);
}

class Float8GatherProperty final : public Property {
 public:
  Float8GatherProperty()
      : Property({.name = "float8-gather",
                  .claim = "quantising shards, then gathering, gives every rank the bytes and "
                           "scales of quantising the whole",
                  .args = {{"dtype", ArgSpec::Type::dtype},
                           {"scaling", ArgSpec::Type::choice, scaling_names},
                           {"block", ArgSpec::Type::integers}},
                  .max_inputs = max_case_inputs}) {
    for (Subject& subject : float8_gather_subjects()) add_subject(std::move(subject));
  }

  void validate(const Case& given) const override {
    recipe_of(given.args);
    for (size_t i = 0; i < given.inputs.size(); ++i) {
      const DType dtype = given.inputs[i].dtype;
      if (!is_floating(dtype)) {
        throw BadInput("inputs[{}].dtype: only floats are quantised, not {}", i,
                       rankcheck::name(dtype));
      }
    }
  }

  void judge(const Evidence& evidence, Verdict& verdict) const override {
    if (!check_output_count(evidence, 2 * evidence.given.inputs.size(), verdict)) return;
    const Recipe recipe = recipe_of(evidence.given.args);
    for (size_t i = 0; i < evidence.given.inputs.size(); ++i)
      judge_weight(evidence, i, recipe, verdict);
  }

  void draw(Draw& draw, Case& drawn) const override {
    drawn.mesh = draw.mesh();
    drawn.args.set("dtype",
                   draw.pick({DType::float8_e4m3fn, DType::float8_e4m3fn, DType::float8_e5m2,
                              DType::float8_e4m3fnuz, DType::float8_e5m2fnuz}));
    const auto scaling = static_cast<Scaling>(draw.chance(0.25) ? 0 : draw.below(4));
    drawn.args.set("scaling", std::string(scaling_names[static_cast<size_t>(scaling)]));
    int64_t block = 0;
    if (scaling == Scaling::blockwise || scaling == Scaling::mx) {
      block = draw.pick<int64_t>({1, 2, 2, 3, 4, 4, 8, 32, scaling == Scaling::mx ? 32 : 128});
      drawn.args.set("block", block);
      if (scaling == Scaling::blockwise && draw.chance(0.3)) {
        drawn.args.set("block", draw.chance(0.5) ? Integers{1, block} : Integers{block, 1});
      }
    }
    for (int64_t count = draw.chance(0.75) ? 1 : draw.between(2, 3); count > 0; --count) {
      Input& weight = drawn.inputs.emplace_back();
      const int ndim = draw.tensor_dims();
      weight.dtype = draw.pick(
          {DType::bfloat16, DType::bfloat16, DType::float32, DType::float16, DType::float64});
      if (draw.chance(0.15)) weight.dtype = static_cast<DType>(draw.below(float_formats.size()));
      weight.placements = draw.placements(drawn.mesh, ndim, {});
      weight.shape = draw.shape(drawn.mesh, ndim, {weight.placements}, block);
      draw.lengthen(weight.shape, 0.06);
      draw.fill(weight, drawn.mesh);
    }
  }

  double working_bytes(const Case& given) const override {
    const Recipe recipe = recipe_of(given.args);
    double bytes = 0;
    for (const Input& weight : given.inputs) {
      const Tiling tiling = recipe.tiling(weight.shape);
      const Layout first = local_layout(weight.shape, given.mesh, weight.placements, 0);
      // The shards, the gathered buffer and the judge's; and two more if the shards must be packed
      // and joined.
      const bool views = given.inputs.size() == 1 &&
                         shards_are_contiguous(weight.shape, given.mesh, weight.placements);
      bytes += static_cast<double>(count_elements(weight.shape)) * (views ? 3 : 5);
      bytes += 8.0 * static_cast<double>(count_elements(tiling.local_grid(first))) *
               given.mesh.world_size();
    }
    return bytes;
  }

  Tensor recorded(const Output& output) const override {
    std::vector<Tensor> data;
    for (size_t i = 0; i < output.size(); i += 2) data.push_back(output[i].tensor);
    return concatenate(data);
  }

  DType recorded_dtype(const Case& given) const override { return recipe_of(given.args).dtype; }
};

}  // namespace

std::unique_ptr<Property> make_float8_gather_property() {
  return std::make_unique<Float8GatherProperty>();
}

}  // namespace rankcheck
