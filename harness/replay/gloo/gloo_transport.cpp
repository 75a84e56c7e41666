#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoallv.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/config.h>
#include <gloo/gather.h>
#include <gloo/reduce.h>
#include <gloo/rendezvous/context.h>
#include <gloo/scatter.h>
#include <gloo/transport/tcp/device.h>
#include <sched.h>

#include <deque>

#include "harness/replay/gloo/arithmetic.h"
#include "harness/replay/gloo_backend.h"
#include "local_tensor/element.h"
#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

using GlooContext = std::shared_ptr<gloo::Context>;

class GroupStore final : public gloo::rendezvous::Store {
 public:
  GroupStore(rankcheck::Store& store, const Group& group)
      : store_(store), prefix_(store_key(group) + "/") {}

  void set(const std::string& key, const std::vector<char>& data) override {
    store_.set(prefix_ + key, {data.begin(), data.end()});
  }

  std::vector<char> get(const std::string& key) override {
    const std::string value = store_.get(prefix_ + key);
    return {value.begin(), value.end()};
  }

  using gloo::rendezvous::Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  rankcheck::Store& store_;
  std::string prefix_;
};

/// Gloo's interface has no const, even for what it only reads.
std::byte* readable(const Tensor& tensor) { return const_cast<std::byte*>(tensor.data()); }

/// Runs an all-reduce or a reduce in place. Gloo cuts its segments by element size.
template <class Options>
Options reduction_options(const GlooContext& context, Tensor& data, ReduceOp op) {
  Options options(context);
  visit_dtype(data.dtype(),
              [&]<class E>(E) { options.setOutput(words<E>(data.mutable_data()), data.numel()); });
  options.setReduceFunction(gloo_function(data.dtype(), op));
  return options;
}

Tensor reduce_on_gloo(const GlooContext& context, const Call& call) {
  const ReduceOp op = call.reduction.op;
  Tensor data = before_gloo_reduces(call.input, call.reduction);
  if (call.collective == Collective::reduce) {
    auto options = reduction_options<gloo::ReduceOptions>(context, data, op);
    options.setRoot(call.root);
    gloo::reduce(options);
  } else {
    gloo::allreduce(reduction_options<gloo::AllreduceOptions>(context, data, op));
  }
  const bool scatters = call.collective == Collective::reduce_scatter;
  const int64_t first = scatters ? context->rank * call.receive_count : 0;
  return after_gloo_reduces(data.view(first, {call.receive_count}), op, context->size);
}

void all_to_all_on_gloo(const GlooContext& context, const Call& call, Tensor& result) {
  const int64_t width = size_bytes(result.dtype());
  std::vector<int64_t> sent;
  std::vector<int64_t> received;
  for (int peer = 0; peer < context->size; ++peer) {
    sent.push_back(call.count_to(peer, context->size) * width);
    received.push_back(call.count_from(peer, context->size) * width);
  }
  gloo::AlltoallvOptions options(context);
  options.setInput(readable(call.input), sent);
  options.setOutput(result.mutable_data(), received);
  gloo::alltoallv(options);
}

void move_on_gloo(const GlooContext& context, const Call& call, Tensor& result) {
  std::byte* const in = readable(call.input);
  std::byte* const out = result.mutable_data();
  const int64_t in_bytes = call.input.size_bytes();
  const int64_t out_bytes = result.size_bytes();
  const bool is_root = context->rank == call.root;
  // Then every member's counts are zero.
  if (in_bytes == 0 && out_bytes == 0) return;
  if (call.collective == Collective::all_gather) {
    gloo::AllgatherOptions options(context);
    options.setInput(in, in_bytes);
    options.setOutput(out, out_bytes);
    gloo::allgather(options);
  } else if (call.collective == Collective::gather) {
    gloo::GatherOptions options(context);
    options.setRoot(call.root);
    options.setInput(in, in_bytes);
    if (is_root) options.setOutput(out, out_bytes);
    gloo::gather(options);
  } else if (call.collective == Collective::scatter) {
    gloo::ScatterOptions options(context);
    options.setRoot(call.root);
    std::vector<std::byte*> parts;
    for (int64_t offset = 0; offset < in_bytes; offset += out_bytes) parts.push_back(in + offset);
    if (is_root) options.setInputs(parts, out_bytes);
    options.setOutput(out, out_bytes);
    gloo::scatter(options);
  } else {
    gloo::BroadcastOptions options(context);
    options.setRoot(call.root);
    if (is_root) options.setInput(in, in_bytes);
    options.setOutput(out, out_bytes);
    gloo::broadcast(options);
  }
}

Results exchange_on_gloo(const GlooContext& context, const Call& call) {
  // Gloo's collectives use the prefixes up to 8.
  const uint64_t slot = gloo::Slot::build(/*prefix=*/0x20, /*tag=*/0);
  std::vector<std::unique_ptr<gloo::transport::UnboundBuffer>> sending;
  std::vector<std::unique_ptr<gloo::transport::UnboundBuffer>> receiving;
  std::deque<Tensor> to_self;
  Results results;
  for (const auto& [peer, tensor] : call.sends) {
    if (peer == context->rank) {
      to_self.push_back(tensor.flatten());
    } else {
      sending.push_back(context->createUnboundBuffer(readable(tensor), tensor.size_bytes()));
      sending.back()->send(peer, slot);
    }
  }
  for (const auto& [peer, dtype, shape] : call.receives) {
    Tensor& result = results.emplace_back(Tensor::empty(dtype, {count_elements(shape)}));
    if (peer == context->rank) {
      if (to_self.empty()) throw CannotRun("a rank waits for a message from itself");
      result = std::move(to_self.front());
      to_self.pop_front();
    } else {
      receiving.push_back(context->createUnboundBuffer(result.mutable_data(), result.size_bytes()));
      receiving.back()->recv(peer, slot);
    }
  }
  for (const auto& buffer : receiving) buffer->waitRecv();
  for (const auto& buffer : sending) buffer->waitSend();
  return results;
}

Results execute_on_gloo(const GlooContext& context, const Call& call) {
  if (call.collective == Collective::send_receive) return exchange_on_gloo(context, call);
  if (reduces(call.collective)) return {reduce_on_gloo(context, call)};
  if (call.collective == Collective::barrier) {
    gloo::BarrierOptions options(context);
    gloo::barrier(options);
    return {Tensor()};
  }
  Tensor result = Tensor::empty(call.input.dtype(), {call.receive_count});
  const bool all_to_all = call.collective == Collective::all_to_all;
  (all_to_all ? all_to_all_on_gloo : move_on_gloo)(context, call, result);
  return {std::move(result)};
}

template <class Work>
auto guard_gloo(std::string_view action, Work work) {
  try {
    return work();
  } catch (const std::exception& error) {
    throw CannotRun("Gloo failed in {}: {}", action, error.what());
  }
}

class GlooTransport final : public Backend {
 public:
  explicit GlooTransport(const BackendSetup& setup) : setup_(setup) {
    // Gloo's own thread spins while this one holds a connection's lock, and would take this one's
    // core on waking. Under this policy, which it inherits, a thread that wakes does not preempt.
    const sched_param no_priority{};
    sched_setscheduler(0, SCHED_BATCH, &no_priority);
    gloo::transport::tcp::attr where;
    where.iface = setup.options.interface;
    device_ = guard_gloo("opening interface " + where.iface,
                         [&] { return gloo::transport::tcp::CreateDevice(where); });
  }

  void connect(const Group& group, int index) override {
    if (contexts_.contains(group)) return;
    auto context = std::make_shared<gloo::rendezvous::Context>(index, group.size());
    context->setTimeout(setup_.options.timeout);
    GroupStore store(*setup_.store, group);
    guard_gloo("connecting " + ranks_text(group.ranks()),
               [&] { context->connectFullMesh(store, device_); });
    contexts_.emplace(group, std::move(context));
  }

  Results execute(const Group& group, int index, Call call) override {
    if (reduces(call.collective)) {
      const auto refusal = Profile::gloo().refusal(call.input.dtype(), call.reduction.op);
      if (!refusal.empty())
        throw Unsupported(fmt::format("{}: {}", name(call.collective), refusal));
    }
    connect(group, index);
    return guard_gloo(name(call.collective),
                      [&] { return execute_on_gloo(contexts_[group], call); });
  }

  void disconnect() override { contexts_.clear(); }
  Kernels& kernels() override { return cpu_kernels(); }

  BackendInfo info() const override {
    return {{{"gloo", fmt::format("{}.{}.{}", GLOO_VERSION_MAJOR, GLOO_VERSION_MINOR,
                                  GLOO_VERSION_PATCH)}}};
  }

 private:
  BackendSetup setup_;
  std::shared_ptr<gloo::transport::Device> device_;
  std::map<Group, GlooContext> contexts_;
};

}  // namespace

bool has_gloo_backend() { return true; }

std::unique_ptr<Backend> open_gloo_backend(const BackendSetup& setup) {
  return std::make_unique<GlooTransport>(setup);
}

}  // namespace rankcheck
