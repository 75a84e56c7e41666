#include "harness/replay/rank_log.h"

#include "local_tensor/simulator.h"

namespace rankcheck {
namespace {

size_t hash_bytes(const Tensor& tensor, size_t seed = 0) {
  const std::string_view bytes(reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes());
  return 31 * seed + std::hash<std::string_view>()(bytes);
}

class StepLogger final : public Transport, public Kernels {
 public:
  StepLogger(const Rank& rank, RankLog& log, int64_t& clock)
      : rank_(rank), log_(log), clock_(clock) {}

  Results execute(const Group& group, int index, Call call) override {
    size_t hash = hash_bytes(call.input);
    for (const Send& send : call.sends) hash = hash_bytes(send.tensor, hash);
    begin({.name = std::string(name(call.collective)),
           .input_hash = hash,
           .call = call,
           .group = group});
    return end(rank_.transport().execute(group, index, std::move(call)));
  }

 private:
  void run_amax(const Tensor& tensor, const TileMap& tiles, Tensor& out) override {
    begin({.name = "amax", .input_hash = hash_bytes(tensor), .converted = {tensor.dtype()}});
    out = end({rank_.kernels().amax(tensor, tiles)})[0];
  }

  void run_scale(const Tensor& amax, DType target, Tensor& out) override {
    const ScaleRule rule = out.dtype() == DType::uint8 ? ScaleRule::exponent : ScaleRule::ratio;
    begin({.name = "scale", .input_hash = hash_bytes(amax), .converted = {target}});
    out = end({rank_.kernels().scale(amax, target, rule)})[0];
  }

  void run_cast(const Tensor& tensor, const Tensor& scales, const TileMap& tiles,
                Tensor& out) override {
    begin({.name = "cast",
           .input_hash = hash_bytes(tensor, hash_bytes(scales)),
           .converted = {tensor.dtype(), out.dtype()}});
    out = end({rank_.kernels().cast(tensor, scales, tiles, out.dtype())})[0];
  }

  void begin(LoggedStep step) {
    step.sequence = clock_++;
    log_.steps.push_back(std::move(step));
  }

  const Results& end(Results results) {
    LoggedStep& step = log_.steps.back();
    step.sequence = clock_++;
    return step.results = std::move(results);
  }

  const Rank& rank_;
  RankLog& log_;
  int64_t& clock_;
};

}  // namespace

void run_logged(const Rank& rank, const RankBody& body, RankLog& log, int64_t& clock) {
  StepLogger logger(rank, log, clock);
  Rank logged(rank.mesh(), rank.index(), logger, logger);
  try {
    log.outputs = body(logged);
  } catch (...) {
    log.thrown = describe_current_exception(rank.index()).message;
    throw;
  }
}

}  // namespace rankcheck
