#pragma once

#include <rankcheck/rankcheck.h>

#include <numeric>

inline rankcheck::Tensor mean(const rankcheck::Tensor& tensor) {
  const std::vector<double> values = tensor.values();
  const double sum = std::accumulate(values.begin(), values.end(), 0.0);
  const auto count = static_cast<double>(std::max<int64_t>(tensor.numel(), 1));
  return rankcheck::Tensor::from_values(rankcheck::DType::float64, {}, {sum / count});
}

inline rankcheck::Registry checks() {
  using namespace rankcheck;
  Registry registry;
  Property& claim = registry.add(
      make_equivalence({.name = "mean", .unsharded = mean, .placements = {Placement::shard(0)}}));
  claim.add_subject({"mean-of-means", "averages the ranks' means",
                     [](Rank& rank, const Case&, auto shards) -> Output {
                       return {rank.world().all_reduce(mean(shards[0]), ReduceOp::avg)};
                     }});
  claim.add_subject({"gather-first", "gathers, then takes the mean",
                     [](Rank& rank, const Case& given, auto shards) -> Output {
                       const Input& input = given.inputs[0];
                       return {mean(redistribute(rank, shards[0], input.shape, input.placements,
                                                 {Placement::replicate()}))};
                     }});
  return registry;
}
