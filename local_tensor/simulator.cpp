#include "local_tensor/simulator.h"

#include <cxxabi.h>

#include <boost/core/demangle.hpp>

#include "local_tensor/errors.h"
#include "local_tensor/fiber.h"

namespace rankcheck {
namespace {

/// Unwinds a rank whose call can never complete. It is no std::exception, so that a subject's
/// handlers leave it alone.
struct Abandoned {};

class Simulation final : public Transport {
 public:
  Simulation(const Mesh& mesh, const Profile& profile, const std::function<void(Rank&)>& body,
             TraceDetail detail, Stranded stranded)
      : mesh_(mesh),
        stranded_(stranded),
        body_(body),
        matcher_(mesh.world_size(), profile, detail),
        fibers_(mesh.world_size()) {
    ready_.reserve(fibers_.size());
  }

  Outcome run() && {
    try {
      schedule();
      if (!fatal_) outcome_.stall = matcher_.diagnose();
    } catch (...) {
      fatal_ = std::current_exception();
    }
    abandoned_ = true;
    for (Fiber& fiber : fibers_) {
      if (fiber.paused()) fiber.resume();
    }
    if (fatal_) std::rethrow_exception(fatal_);
    std::sort(outcome_.thrown.begin(), outcome_.thrown.end(),
              [](const Thrown& a, const Thrown& b) { return a.rank < b.rank; });
    outcome_.trace = std::move(matcher_.trace());
    return std::move(outcome_);
  }

  Results execute(const Group& group, int index, Call call) override {
    Request request{group, index, std::move(call)};
    if (!abandoned_) {
      post(request);
      if (!request.done()) fibers_[request.rank()].pause();
      if (request.done()) return std::move(request.results);
    }
    constexpr int64_t most_poisoned = 1 << 16;
    const bool runs_out =
        stranded_ == Stranded::run_out && !fatal_ && request.call.receive_count <= most_poisoned;
    if (!runs_out && std::uncaught_exceptions() == 0) throw Abandoned{};
    return poisoned_results(request.call);
  }

 private:
  void post(Request& request) {
    try {
      matcher_.post(request);
    } catch (const Unsupported&) {
      throw;
    } catch (...) {
      // The collective itself could not be computed. That is no rank's to handle.
      fatal_ = std::current_exception();
      request.pending = 1;
      return;
    }
    for (const Request* done : matcher_.completed()) {
      if (done != &request) ready_.push_back(done->rank());
    }
    matcher_.completed().clear();
  }

  /// What a call gives a rank that runs out, or a destructor of one that is being unwound.
  Results poisoned_results(const Call& call) {
    Results results;
    for (const Receive& receive : call.receives)
      results.push_back(poison(receive.dtype, count_elements(receive.shape)));
    if (call.collective != Collective::send_receive)
      results.push_back(poison(call.input.dtype(), call.receive_count));
    return results;
  }

  /// Ranks share it, as they would have shared the result.
  Tensor poison(DType dtype, int64_t count) {
    Tensor& longest = poisons_[dtype];
    if (longest.dtype() != dtype || longest.numel() < count)
      longest = Tensor::empty(dtype, {count});
    return longest.view(0, {count});
  }

  void schedule() {
    for (int rank = 0; rank < mesh_.world_size() && !fatal_; ++rank) {
      fibers_[rank].start([this, rank] { run_rank(rank); });
    }
    std::vector<int> batch;
    while (!ready_.empty()) {
      batch.swap(ready_);
      for (const int rank : batch) {
        if (fatal_) return;
        fibers_[rank].resume();
      }
      batch.clear();
    }
  }

  void run_rank(int index) {
    try {
      Rank rank(mesh_, index, *this, cpu_kernels());
      body_(rank);
    } catch (const OutOfMemory&) {
      if (!abandoned_) fatal_ = std::current_exception();
    } catch (...) {
      if (!abandoned_) outcome_.thrown.push_back(describe_current_exception(index));
    }
  }

  const Mesh& mesh_;
  Stranded stranded_;
  const std::function<void(Rank&)>& body_;
  Matcher matcher_;
  std::vector<Fiber> fibers_;
  std::vector<int> ready_;
  std::map<DType, Tensor> poisons_;
  Outcome outcome_;
  std::exception_ptr fatal_;
  bool abandoned_ = false;
};

}  // namespace

Thrown describe_current_exception(int rank) {
  Thrown thrown{rank, boost::core::demangle(abi::__cxa_current_exception_type()->name())};
  try {
    throw;
  } catch (const std::exception& error) {
    thrown.message = error.what();
    thrown.refusal = dynamic_cast<const Unsupported*>(&error) != nullptr;
  } catch (...) {
    thrown.message = "an exception of type " + thrown.type;
  }
  return thrown;
}

Outcome simulate(const Mesh& mesh, const Profile& profile, const std::function<void(Rank&)>& body,
                 TraceDetail detail, Stranded stranded) {
  return Simulation(mesh, profile, body, detail, stranded).run();
}

}  // namespace rankcheck
