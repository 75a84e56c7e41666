#include "harness/preflight/hazards.h"

namespace rankcheck::preflight {
namespace {

/// Without a branch, which would be mispredicted in the innermost loop of a survey.
Hazards when(bool applies, Hazards hazards) {
  return {hazards.to_ulong() * static_cast<uint64_t>(applies)};
}

Hazards only_if(bool applies, Hazard hazard) {
  return Hazards().set(static_cast<size_t>(hazard), applies);
}

Split split_of(const Parameter& parameter, const Job& job, bool by_tp, int64_t length) {
  const int dim = (by_tp ? parameter.tp : parameter.fsdp).dim;
  Split split{{{length}, {1}}};
  split.by_tp = by_tp;
  split.if_empty = only_if(true, Hazard::empty_shard);
  if (by_tp) {
    // A single index is all on the first rank, which no offset can misplace.
    split.if_uneven = only_if(length > 1, Hazard::uneven_tp);
  } else if (dim > 0) {
    split.if_uneven = only_if(true, Hazard::uneven_inner_dim);
  } else {
    split.if_uneven = only_if(parameter.float8, Hazard::uneven_float8) |
                      only_if(parameter.muon, Hazard::unequal_muon);
  }
  // A tensor's one scale is reduced over the ranks. A tensor-parallel rank never gathers its part
  // of a row, so it may scale that part by itself.
  if (parameter.float8 && job.float8->scaling != Scaling::tensorwise &&
      !(by_tp && job.float8->scaling == Scaling::rowwise)) {
    split.tiling.tile = {job.float8->tiling(parameter.shape).tile[dim]};
    split.if_cut = only_if(split.tiling.tile[0] > 1, Hazard::cut_block);
  }
  for (Hazards* hazards : {&split.if_uneven, &split.if_empty, &split.if_cut})
    *hazards &= ~job.allowed;
  return split;
}

Args float8_args(const Job& job) {
  const Recipe& recipe = job.float8.value();
  Args args{{"scaling", std::string(scaling_names[static_cast<size_t>(recipe.scaling)])}};
  if (recipe.scaling == Scaling::blockwise || recipe.scaling == Scaling::mx)
    args.set("block", recipe.block_columns);
  return args;
}

}  // namespace

std::string_view describe(Hazard hazard) {
  switch (hazard) {
    case Hazard::uneven_float8:
      return "float8 shards differ in size, so an all-gather hook that does not pad fails";
    case Hazard::unequal_muon:
      return "shards differ in size, so Muon's equal-split all-to-all hangs unless it pads";
    case Hazard::cut_block:
      return "a shard edge cuts elements that share a float8 scale, so shards that are quantised "
             "by themselves get the wrong scales";
    case Hazard::empty_shard:
      return "some ranks hold nothing, so code that takes a maximum or branches on its shard "
             "throws or hangs";
    case Hazard::uneven_inner_dim: return "FSDP refuses uneven shards of any dim but 0";
    case Hazard::uneven_tp: break;
  }
  return "tensor-parallel shards differ in size, so code that takes them for equal misplaces them";
}

Split::Effect Split::effect(int64_t parts) const {
  const Range first = torch_chunk(length(), parts, 0);
  const int64_t padding = first.length() * parts - length();
  Effect effect{{}, padding};
  Traits traits;
  // All padding falls at the end.
  traits.include_shards(first.length(), std::max<int64_t>(first.length() - padding, 0));
  // Every edge is a multiple of the first.
  const bool cut = if_cut.any() && tiling.splits_tile(0, first.stop);
  effect.hazards =
      when(traits.uneven, if_uneven) | when(traits.empty_shard, if_empty) | when(cut, if_cut);
  return effect;
}

Exposure::Exposure(const Parameter& parameter, const Job& job) {
  if (parameter.tp.is_shard()) {
    tp_split_ = split_of(parameter, job, /*by_tp=*/true, parameter.shape[parameter.tp.dim]);
    from_tp_ = tp_split_->effect(job.tp).hazards;
  }
  if (!parameter.fsdp.is_shard()) return;
  const int64_t length = parameter.shape[parameter.fsdp.dim];
  const int64_t piece =
      torch_chunk(length, parameter.tp.shards(parameter.fsdp.dim) ? job.tp : 1, 0).length();
  fsdp_splits_.push_back(split_of(parameter, job, /*by_tp=*/false, piece));
  fsdp_splits_[0].pieces = length / piece;
  if (length % piece != 0)
    fsdp_splits_.push_back(split_of(parameter, job, /*by_tp=*/false, length % piece));
}

[[gnu::flatten]] Split::Effect Exposure::effect(int64_t degree) const {
  Split::Effect total{from_tp_};
  for (const Split& split : fsdp_splits_) {
    const Split::Effect effect = split.effect(degree);
    total.hazards |= effect.hazards;
    total.padding += effect.padding * split.pieces;
  }
  return total;
}

const Split& Exposure::culprit(Hazard hazard, int64_t degree) const {
  const auto bit = static_cast<size_t>(hazard);
  if (from_tp_[bit]) return tp_split_.value();
  return fsdp_splits_[fsdp_splits_[0].effect(degree).hazards[bit] ? 0 : 1];
}

SmallVector<int64_t, 13> Exposure::key() const {
  const auto bits = [](Hazards hazards) { return static_cast<int64_t>(hazards.to_ulong()); };
  SmallVector<int64_t, 13> key = {bits(from_tp_)};
  for (const Split& split : fsdp_splits_) {
    key.insert(key.end(), {split.length(), split.pieces, split.tiling.tile[0],
                           bits(split.if_uneven), bits(split.if_empty), bits(split.if_cut)});
  }
  return key;
}

Case hazard_case(Hazard hazard, const Parameter& parameter, const Job& job, const Split& split,
                 int64_t length, int64_t parts) {
  const Placement placement = split.by_tp ? parameter.tp : parameter.fsdp;
  Input input{DType::bfloat16, Shape(parameter.shape.size(), 1), {placement}, 1};
  input.shape[placement.dim] = length;
  const auto against = [&](const char* property, const char* subject, Args args = {}) {
    return Case{property, subject, Mesh{parts}, {input}, std::move(args)};
  };
  switch (hazard) {
    case Hazard::uneven_float8: return against("float8-gather", "unpadded", float8_args(job));
    case Hazard::unequal_muon: return against("equal-shards", "rows");
    case Hazard::cut_block: return against("float8-gather", "own-blocks", float8_args(job));
    case Hazard::empty_shard:
      return parameter.float8 ? against("float8-gather", "unguarded-amax", float8_args(job))
                              : against("transfer-plan", "initialises-empty");
    case Hazard::uneven_inner_dim:
      input.placements = {Placement::replicate()};
      return against("redistribute", "pads-rows-only", {{"to", Placements{placement}}});
    case Hazard::uneven_tp: break;
  }
  return against("transfer-plan", "floor-offsets");
}

}  // namespace rankcheck::preflight
