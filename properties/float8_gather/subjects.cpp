#include "properties/float8_gather/subjects.h"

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

int64_t unpadded_message(const Cut& /*cut*/, int64_t own_length) { return own_length; }

/// FSDP2 with a float8 all-gather hook.
SubjectFunction gather_float8(FindAmax find_amax, MessageLength message_length) {
  return [=](Rank& rank, const Case& given, std::span<const Tensor> shards) {
    const Recipe recipe = recipe_of(given.args);
    std::vector<ShardedTensor> data;
    std::vector<ShardedTensor> scales;
    for (size_t i = 0; i < shards.size(); ++i) {
      const Input& weight = given.inputs[i];
      const ShardQuantizer quantizer(rank, {shards[i], weight.shape, weight.placements}, recipe);
      // A weight with no elements has no maximum on one device either, so no subject is asked for
      // it.
      const FindAmax find = count_elements(weight.shape) == 0 ? shared_amax : find_amax;
      auto [bytes, scale] = quantizer.cast(find(rank, quantizer));
      data.push_back(std::move(bytes));
      scales.push_back(std::move(scale));
    }
    const std::vector<Tensor> whole_data = flat_all_gather(rank, std::move(data), message_length);
    const std::vector<Tensor> whole_scales = flat_all_gather(rank, std::move(scales));
    Output output;
    for (size_t i = 0; i < shards.size(); ++i)
      output.insert(output.end(), {whole_data[i], whole_scales[i]});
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
       gather_float8(shared_amax, padded_message), Role::reference},
      {"unpadded", "sends each shard as it is, and sizes the output from its own",
       gather_float8(shared_amax, unpadded_message), Role::faulty},
      {"unguarded-amax", "takes the maximum of an empty shard",
       gather_float8(unguarded_amax, padded_message), Role::faulty},
      {"skip-empty-ranks", "an empty rank skips amax, and with it the all-reduce",
       gather_float8(amax_unless_empty, padded_message), Role::faulty},
      {"local-amax", "scales each shard by its own maximum",
       gather_float8(own_amax, padded_message), Role::faulty},
  };
}

}  // namespace rankcheck
