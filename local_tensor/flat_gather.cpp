#include "local_tensor/flat_gather.h"

#include "local_tensor/slicing.h"

namespace rankcheck {
namespace {

void gather_mesh_dim(const Rank& rank, int mesh_dim, std::span<ShardedTensor* const> parameters,
                     MessageLength message_length) {
  const DType first_dtype = parameters[0]->local.dtype();
  const bool as_bytes = std::any_of(parameters.begin(), parameters.end(), [&](const auto* other) {
    return other->local.dtype() != first_dtype;
  });
  std::vector<Cut> cuts;
  std::vector<Tensor> parts;
  for (ShardedTensor* parameter : parameters) {
    const Cut& cut = cuts.emplace_back(
        cut_along(parameter->shape, rank.mesh(), parameter->placements, rank.index(), mesh_dim));
    Tensor& local = parameter->local;
    local = resize_along(local, cut.dim, message_length(cut, local.shape().at(cut.dim)));
    parts.push_back(as_bytes ? local.reinterpret(DType::uint8) : local);
  }
  const Tensor message = concatenate(parts);
  const Tensor gathered = rank.along(mesh_dim).all_gather(message);
  int64_t offset = 0;
  for (size_t i = 0; i < parameters.size(); ++i) {
    Tensor& local = parameters[i]->local;
    Shape whole = local.shape();
    whole[cuts[i].dim] = cuts[i].length;
    Shape piece = local.shape();
    if (as_bytes) piece.push_back(size_bytes(local.dtype()));
    local = join_pieces(gathered, offset, message.numel(), piece, cuts[i])
                .reinterpret(local.dtype())
                .reshape(whole);
    offset += parts[i].numel();
  }
}

}  // namespace

std::vector<Tensor> flat_all_gather(const Rank& rank, std::vector<ShardedTensor> parameters,
                                    MessageLength message_length) {
  for (ShardedTensor& parameter : parameters) {
    parameter.placements = resolve_placements(parameter.placements, rank.mesh(), parameter.shape);
  }
  for (int mesh_dim = rank.mesh().ndim() - 1; mesh_dim >= 0; --mesh_dim) {
    std::vector<ShardedTensor*> sharded;
    for (ShardedTensor& parameter : parameters) {
      if (parameter.placements[mesh_dim].is_shard()) sharded.push_back(&parameter);
    }
    if (!sharded.empty()) gather_mesh_dim(rank, mesh_dim, sharded, message_length);
  }
  std::vector<Tensor> wholes;
  wholes.reserve(parameters.size());
  for (ShardedTensor& parameter : parameters) wholes.push_back(std::move(parameter.local));
  return wholes;
}

}  // namespace rankcheck
