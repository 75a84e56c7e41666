#include "properties/collective/collective.h"

#include "properties/collective/judge.h"
#include "properties/collective/settings.h"
#include "properties/search/draw.h"

namespace rankcheck {
namespace {

Tensor exchange_by_splits(const Communicator& group, const CollectiveSettings& settings,
                          const Tensor& input) {
  Integers sent(group.size());
  Integers expected(group.size());
  for (int peer = 0; peer < group.size(); ++peer) {
    sent[peer] = settings.split(group.rank(), peer);
    expected[peer] = settings.split(peer, group.rank());
  }
  return group.all_to_all(input, std::move(sent), std::move(expected));
}

Tensor make_call(const Communicator& group, const CollectiveSettings& settings,
                 const Tensor& input) {
  const auto root = static_cast<int>(settings.root);
  const int size = group.size();
  switch (settings.collective) {
    case Collective::all_reduce: return group.all_reduce(input, settings.reduction);
    case Collective::reduce: return group.reduce(input, settings.reduction, root);
    case Collective::reduce_scatter: return group.reduce_scatter(input, settings.reduction);
    case Collective::all_gather: return group.all_gather(input);
    case Collective::gather: return group.gather(input, root);
    case Collective::scatter: return group.scatter(input, input.numel() / size, root);
    case Collective::broadcast: return group.broadcast(input, root);
    case Collective::all_to_all:
      return settings.has_splits() ? exchange_by_splits(group, settings, input)
                                   : group.all_to_all(input);
    case Collective::send_receive:
      return group.send_receive(
          {{(group.rank() + 1) % size, input}},
          {{(group.rank() + size - 1) % size, input.dtype(), input.shape()}})[0];
    case Collective::barrier: group.barrier();
  }
  return input.view(0, {0});
}

Output call_collective(Rank& rank, const Case& given, std::span<const Tensor> inputs) {
  const CollectiveSettings settings(given);
  return {make_call(rank.along(settings.dims), settings, inputs[0])};
}

/// Makes a row of splits `size` long and add up to `count`, changing it as little as it can.
void fit_splits(Integers& splits, int size, int64_t count) {
  splits.resize(size);
  for (int64_t& split : splits) count -= split = std::clamp<int64_t>(split, 0, count);
  splits.back() += count;
}

IntegerRows draw_splits(Draw& draw, int size, int64_t count) {
  IntegerRows rows(size, Integers(size));
  for (Integers& row : rows) {
    for (int64_t left = count; left > 0;) {
      const int64_t part = draw.between(1, std::min(left, 2 * ceil_divide(count, size)));
      row[draw.below(size)] += part;
      left -= part;
    }
  }
  return rows;
}

std::vector<ArgSpec> collective_args() {
  using Type = ArgSpec::Type;
  return {{"collective",
           Type::choice,
           collective_names,
           {{"all_gather_into_tensor", "all_gather"},
            {"reduce_scatter_tensor", "reduce_scatter"},
            {"all_to_all_single", "all_to_all"},
            {"send_recv", "send_receive"}}},
          {"op", Type::choice, reduce_op_names, {{"product", "prod"}}},
          {"root", Type::integer},
          {"scalar", Type::number},
          {"splits", Type::integers},
          {"mesh_dim", Type::mesh_dim}};
}

class CollectiveProperty final : public Property {
 public:
  CollectiveProperty()
      : Property({.name = "collective",
                  .claim = "the result is one that the collective may give",
                  .args = collective_args(),
                  .per_rank_inputs = true,
                  .example_args = {{"collective", "all_reduce"}}}) {
    add_subject({"reference", "makes the call", call_collective, Subject::Role::reference});
  }

  void validate(const Case& given) const override { CollectiveSettings(given).validate(given); }

  void judge(const Evidence& evidence, Verdict& verdict) const override {
    judge_collective(evidence, verdict);
  }

  void draw(Draw& draw, Case& drawn) const override {
    constexpr int largest_group_with_splits = 128;
    drawn.mesh = draw.mesh(0.2);
    int size = drawn.mesh.world_size();
    if (drawn.mesh.ndim() > 1 && draw.chance(0.8)) {
      const int64_t dim = draw.below(drawn.mesh.ndim());
      drawn.args.set("mesh_dim", dim);
      size = drawn.mesh.size(static_cast<int>(dim));
    }
    const auto collective =
        static_cast<Collective>(draw.below(draw.chance(0.45) ? 3 : collective_names.size()));
    drawn.args.set("collective", std::string(rankcheck::name(collective)));
    if (has_root(collective)) drawn.args.set("root", draw.below(size));
    const auto op =
        static_cast<ReduceOp>(draw.chance(0.2) ? 0 : draw.below(reduce_op_names.size()));
    Input& input = drawn.inputs.emplace_back();
    input.dtype = reduces(collective) ? draw.reducible_dtype(drawn.profile, op) : draw.dtype();
    if (reduces(collective)) drawn.args.set("op", std::string(rankcheck::name(op)));
    if (reduces(collective) && op == ReduceOp::premul_sum) {
      const bool may_round = is_floating(input.dtype) && size <= max_inexact_terms;
      drawn.args.set("scalar", number_arg(may_round ? draw.pick({0.5, 2.0, 0.1, 1.0 / 3, -3.0})
                                                    : draw.pick({2.0, -1.0})));
    }
    const bool splits = collective == Collective::all_to_all && size <= largest_group_with_splits &&
                        draw.chance(0.6);
    const bool divides = divides_evenly(collective, splits);
    input.shape = {divides ? size * draw.pick<int64_t>({0, 1, 1, 1, 2, 3, 5})
                           : draw.length(size) * draw.pick({1, 1, 1, 4})};
    input.shape[0] += round_up(draw.extra_elements(), divides ? size : 1);
    if (draw.chance(0.15)) input.shape.insert(input.shape.begin(), draw.between(1, 3));
    if (splits) drawn.args.set("splits", draw_splits(draw, size, count_elements(input.shape)));
    draw.fill(input, drawn.mesh, CollectiveSettings(drawn).dims,
              reduces(collective) ? std::optional(op) : std::nullopt);
  }

  void repair(Case& edited) const override {
    const CollectiveSettings settings(edited);
    if (settings.root >= settings.size) edited.args.set("root", int64_t{settings.size - 1});
    if (!settings.has_splits()) return;
    IntegerRows rows = settings.split_rows != nullptr ? *settings.split_rows
                                                      : IntegerRows{*settings.shared_splits};
    if (settings.split_rows != nullptr) rows.resize(settings.size);
    for (Integers& row : rows) fit_splits(row, settings.size, settings.count);
    edited.args.set("splits", settings.split_rows != nullptr ? Arg(rows) : Arg(rows[0]));
  }

  double working_bytes(const Case& given) const override {
    const CollectiveSettings settings(given);
    const double world = given.mesh.world_size();
    const bool moves_all = settings.collective >= Collective::all_gather &&
                           settings.collective != Collective::scatter &&
                           settings.collective <= Collective::all_to_all &&
                           settings.collective != Collective::broadcast;
    const double tensors = moves_all ? world + settings.size : 3 * world / settings.size;
    return tensors * whole_bytes(given.inputs[0]) +
           (settings.has_splits() ? 16 * world * settings.size : 0);
  }

  /// A backend deals the elements out to the members, so they count as a tensor sharded over them.
  Traits traits(const Case& given) const override {
    const CollectiveSettings settings(given);
    Traits traits = Property::traits(given);
    traits.include({settings.count}, Mesh{settings.size}, {Placement::shard(0)});
    return traits;
  }
};

}  // namespace

std::unique_ptr<Property> make_collective_property() {
  return std::make_unique<CollectiveProperty>();
}

}  // namespace rankcheck
