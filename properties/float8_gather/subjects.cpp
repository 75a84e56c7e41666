#include "properties/float8_gather/subjects.h"

#include "local_tensor/slicing.h"

namespace rankcheck {
namespace {

using FindAmax = Tensor (*)(Rank&, const ShardQuantizer&);

Tensor shared_amax(Rank& /*rank*/, const ShardQuantizer& quantizer) {
  return quantizer.reduce_amax(quantizer.local_amax());
}

Tensor unguarded_amax(Rank& rank, const ShardQuantizer& quantizer) {
  return quantizer.reduce_amax(rank.kernels().amax(quantizer.shard(), quantizer.tiles()));
}

Tensor amax_unless_empty(Rank& rank, const ShardQuantizer& quantizer) {
  return quantizer.shard().numel() == 0 ? quantizer.local_amax() : shared_amax(rank, quantizer);
}

Tensor own_amax(Rank& /*rank*/, const ShardQuantizer& quantizer) { return quantizer.local_amax(); }

/// A shard's float8 data and then its scales, each ready to be gathered.
using QuantizedShard = std::array<ShardedTensor, 2>;

template <FindAmax Find>
QuantizedShard quantize_by(Rank& rank, const ShardedTensor& weight, const Recipe& recipe) {
  const ShardQuantizer quantizer(rank, weight, recipe);
  // A weight with no elements has no maximum on one device either, so no subject is asked for it.
  return quantizer.cast((count_elements(weight.shape) == 0 ? shared_amax : Find)(rank, quantizer));
}

/// Counts blocks from the start of the shard, and finds their place among the blocks of the whole
/// by rounding up its offset and its size.
QuantizedShard quantize_own_blocks(Rank& rank, const ShardedTensor& weight, const Recipe& recipe) {
  if (recipe.scaling == Scaling::tensorwise) return quantize_by<shared_amax>(rank, weight, recipe);
  const Shape& shape = weight.local.shape();
  const ShardQuantizer alone(rank, {weight.local, shape, Placements(rank.mesh().ndim())}, recipe);
  const Tensor own = alone.local_amax();
  const Tiling tiling = recipe.tiling(weight.shape);
  const Shape grid = tiling.grid();
  const Layout layout = local_layout(weight.shape, rank.mesh(), weight.placements, rank.index());
  Tensor amax = own.reshape(recipe.tiling(shape).grid());
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    if (tiling.tile[dim] == 1) continue;
    const int64_t first = ceil_divide(layout.offset[dim], tiling.tile[dim]);
    const int64_t stop = first + amax.shape()[dim];
    if (stop > grid[dim]) {
      throw std::out_of_range(
          fmt::format("narrow: scales [{}, {}) of a dim that has {}", first, stop, grid[dim]));
    }
    amax = spread_along(amax, dim, first < stop ? Ranges{{first, stop}} : Ranges{}, grid[dim]);
  }
  const ShardQuantizer quantizer(rank, weight, recipe);
  QuantizedShard quantized = quantizer.cast(quantizer.reduce_amax(amax));
  quantized[0].local = alone.cast(own)[0].local;
  return quantized;
}

/// MX kernels want scales in multiples of 128 rows. Here each rank pads its own, and
/// the padded ones count as shards of the whole weight's.
QuantizedShard quantize_aligned(Rank& rank, const ShardedTensor& weight, const Recipe& recipe) {
  QuantizedShard quantized = quantize_by<shared_amax>(rank, weight, recipe);
  ShardedTensor& scales = quantized[1];
  if (recipe.scaling != Scaling::mx || scales.shape.size() < 2) return quantized;
  const int dim = static_cast<int>(scales.shape.size()) - 2;
  const Layout first = local_layout(scales.shape, rank.mesh(), scales.placements, 0);
  scales.shape[dim] = round_up(first.shape[dim], 128);
  scales.local = resize_along(scales.local, dim, scales.shape[dim]);
  scales.shape[dim] *= degree_along(scales.placements, rank.mesh(), dim);
  return quantized;
}

std::vector<Tensor> gather_padded(const Rank& rank, std::vector<ShardedTensor> weights) {
  return flat_all_gather(rank, std::move(weights));
}

std::vector<Tensor> gather_unpadded(const Rank& rank, std::vector<ShardedTensor> weights) {
  return flat_all_gather(rank, std::move(weights),
                         [](const Cut& /*cut*/, int64_t own_length) { return own_length; });
}

/// Along the last mesh dim, row shards are padded and packed as they should be. The reader takes
/// floor(rows / W) rows from each rank, and steps over the padding of the whole weight.
std::vector<Tensor> gather_floor_partitions(const Rank& rank, std::vector<ShardedTensor> weights) {
  const int mesh_dim = rank.mesh().ndim() - 1;
  std::vector<std::pair<ShardedTensor*, Cut>> packed;
  std::vector<Tensor> parts;
  for (ShardedTensor& weight : weights) {
    if (weight.placements[mesh_dim] != Placement::shard(0)) continue;
    const Cut cut = cut_along(weight.shape, rank.mesh(), weight.placements, rank.index(), mesh_dim);
    packed.emplace_back(&weight, cut);
    parts.push_back(resize_along(weight.local, 0, cut.padded_length()));
  }
  if (packed.empty()) return gather_padded(rank, std::move(weights));
  const Tensor message = concatenate(parts);
  const Tensor gathered = rank.along(mesh_dim).all_gather(message);
  int64_t offset = 0;
  for (const auto& [weight, cut] : packed) {
    Shape whole = weight->local.shape();
    whole[0] = cut.length;
    const int64_t row = count_elements(whole, 1, whole.size());
    const int64_t partition = cut.length / cut.parts * row;
    parts.clear();
    for (int member = 0; member < cut.parts; ++member)
      parts.push_back(gathered.view(member * message.numel() + offset, {partition}));
    weight->local = concatenate(parts).reshape(whole);
    weight->placements[mesh_dim] = Placement::replicate();
    offset += partition + (round_up(cut.length, cut.parts) - cut.length) * row;
  }
  return gather_padded(rank, std::move(weights));
}

using QuantizeShard = QuantizedShard (*)(Rank&, const ShardedTensor& weight, const Recipe&);
using GatherData = std::vector<Tensor> (*)(const Rank&, std::vector<ShardedTensor> weights);

/// FSDP2 with a float8 all-gather hook.
SubjectFunction gather_float8(QuantizeShard quantize_shard, GatherData gather = gather_padded) {
  return [=](Rank& rank, const Case& given, std::span<const Tensor> shards) {
    const Recipe recipe = recipe_of(given.args);
    std::vector<ShardedTensor> data;
    std::vector<ShardedTensor> scales;
    for (size_t i = 0; i < shards.size(); ++i) {
      const Input& weight = given.inputs[i];
      auto [bytes, scale] =
          quantize_shard(rank, {shards[i], weight.shape, weight.placements}, recipe);
      data.push_back(std::move(bytes));
      scales.push_back(std::move(scale));
    }
    const std::vector<Tensor> whole_data = gather(rank, std::move(data));
    const std::vector<Tensor> whole_scales = flat_all_gather(rank, std::move(scales));
    Output output;
    for (size_t i = 0; i < shards.size(); ++i) {
      const Shape grid = recipe.tiling(given.inputs[i].shape).grid();
      output.insert(output.end(), {whole_data[i], resize(whole_scales[i], grid)});
    }
    return output;
  };
}

}  // namespace

Recipe recipe_of(const Args& args) {
  Recipe recipe{args.get<DType>("dtype", DType::float8_e4m3fn),
                args.choice<Scaling>("scaling", scaling_names, Scaling::tensorwise)};
  if (!is_float8(recipe.dtype))
    throw BadInput("args.dtype: {} is not a float8 type", name(recipe.dtype));
  if (recipe.scaling == Scaling::mx) recipe.block_columns = 32;
  if (!args.has("block")) return recipe;
  if (recipe.scaling != Scaling::blockwise && recipe.scaling != Scaling::mx) {
    throw BadInput("args.block: only blockwise and mx scaling have blocks");
  }
  const auto* pair = args.find<Integers>("block");
  if (pair != nullptr && pair->size() == 2 && recipe.scaling == Scaling::blockwise) {
    recipe.block_rows = (*pair)[0];
    recipe.block_columns = (*pair)[1];
  } else if (const auto* side = args.find<int64_t>("block")) {
    recipe.block_rows = recipe.block_columns = *side;
  } else {
    throw BadInput("args.block: must be one size, or for blockwise scaling [rows, columns]");
  }
  if (recipe.block_rows < 1 || recipe.block_columns < 1)
    throw BadInput("args.block: must be at least 1");
  return recipe;
}

std::vector<Subject> float8_gather_subjects() {
  using Role = Subject::Role;
  return {
      {"reference", "reduces amax as integer bits on every rank, casts, pads and gathers",
       gather_float8(quantize_by<shared_amax>), Role::reference},
      {"unpadded", "sends each shard as it is, and sizes the output from its own",
       gather_float8(quantize_by<shared_amax>, gather_unpadded), Role::faulty},
      {"unguarded-amax", "takes the maximum of an empty shard",
       gather_float8(quantize_by<unguarded_amax>), Role::faulty},
      {"skip-empty-ranks", "an empty rank skips amax, and with it the all-reduce",
       gather_float8(quantize_by<amax_unless_empty>), Role::faulty},
      {"local-amax", "scales each shard by its own maximum", gather_float8(quantize_by<own_amax>),
       Role::faulty},
      {"own-blocks", "counts blocks from the start of its shard, and rounds its offset up",
       gather_float8(quantize_own_blocks), Role::faulty},
      {"padded-scales", "pads its MX scales for alignment, and gathers them as they are",
       gather_float8(quantize_aligned), Role::faulty},
      {"floor-partitions", "reads floor(rows / W) rows of each padded shard in the message",
       gather_float8(quantize_by<shared_amax>, gather_floor_partitions), Role::faulty},
  };
}

}  // namespace rankcheck
