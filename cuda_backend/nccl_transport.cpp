#include "cuda_backend/nccl_transport.h"

#include <cstring>
#include <thread>

#include "cuda_backend/device_kernels.h"
#include "cuda_backend/nccl_library.h"
#include "local_tensor/errors.h"
#include "local_tensor/scalar.h"

namespace rankcheck::cuda {
namespace {

constexpr int version_with_float8 = NCCL_VERSION(2, 24, 0);
constexpr int version_with_algorithm_lists = NCCL_VERSION(2, 24, 0);

ncclDataType_t nccl_type(DType dtype) {
  switch (dtype) {
    case DType::float32: return ncclFloat32;
    case DType::float64: return ncclFloat64;
    case DType::bfloat16: return ncclBfloat16;
    // By number, so that this builds with the header of an NCCL that lacks them.
    case DType::float8_e4m3fn: return static_cast<ncclDataType_t>(10);
    case DType::float8_e5m2: return static_cast<ncclDataType_t>(11);
    case DType::float16: return ncclFloat16;
    case DType::int32: return ncclInt32;
    case DType::int64: return ncclInt64;
    case DType::int8: return ncclInt8;
    default: return ncclUint8;
  }
}

ncclRedOp_t nccl_op(ReduceOp op, DType dtype) {
  switch (op) {
    case ReduceOp::max: return ncclMax;
    case ReduceOp::min: return ncclMin;
    case ReduceOp::avg: return ncclAvg;
    case ReduceOp::prod: return ncclProd;
    // As in PyTorch, so that a sum of bools stays 0 or 1.
    default: return dtype == DType::boolean ? ncclMax : ncclSum;
  }
}

Bits scalar_bits(DType dtype, double scalar) {
  if (is_floating(dtype) && dtype != DType::float64) scalar = static_cast<float>(scalar);
  return is_float8(dtype) ? from_double(dtype, scalar, Overflow::saturate)
                          : from_double(dtype, scalar);
}

/// One send or receive.
struct Transfer {
  int peer;
  int64_t size_bytes;
};

/// Transfers lie back to back in their buffer.
struct Exchange {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
};

/// Gather, scatter and all-to-all are grouped sends and receives, as they are inside NCCL.
Exchange plan_exchange(const Call& call, int index, int size) {
  const int64_t width = size_bytes(call.input.dtype());
  const bool is_root = call.root == index;
  Exchange plan;
  for (int peer = 0; peer < size; ++peer) {
    if (call.collective == Collective::all_to_all) {
      plan.sends.push_back({peer, call.count_to(peer, size) * width});
      plan.receives.push_back({peer, call.count_from(peer, size) * width});
    } else if (call.collective == Collective::gather) {
      if (peer == call.root) plan.sends.push_back({peer, call.input.size_bytes()});
      if (is_root) plan.receives.push_back({peer, call.input.size_bytes()});
    } else {
      if (is_root) plan.sends.push_back({peer, call.receive_count * width});
      if (peer == call.root) plan.receives.push_back({peer, call.receive_count * width});
    }
  }
  return plan;
}

/// Device memory that only grows, since freeing it waits for the whole GPU.
class Buffer {
 public:
  std::byte* reserve(Device& device, int64_t size_bytes) {
    if (size_bytes > capacity_) {
      capacity_ = std::max(size_bytes, int64_t{1} << 20);
      memory_.reset();
      memory_ = device.allocate(capacity_);
    }
    return memory_.get();
  }

 private:
  DeviceMemory memory_;
  int64_t capacity_ = -1;
};

bool shares_gpu(const BackendSetup& setup, const std::string& gpu_id) {
  setup.store->set(fmt::format("gpu of rank {}", setup.rank), gpu_id);
  for (int rank = 0; rank < setup.rank; ++rank) {
    if (setup.store->get(fmt::format("gpu of rank {}", rank)) == gpu_id) return true;
  }
  return false;
}

NcclLibrary load_configured(const BackendSetup& setup, const Device& device) {
  set_nccl_environment(setup, shares_gpu(setup, device.info().id));
  return NcclLibrary(setup.options.nccl_library);
}

/// Communicators do not block, which is what lets a wait have a deadline and end in an abort.
class NcclTransport final : public Backend {
 public:
  NcclTransport(const BackendSetup& setup, std::unique_ptr<Device> device)
      : setup_(setup),
        device_(std::move(device)),
        kernels_(*device_),
        nccl_(load_configured(setup, *device_)),
        limitations_(find_limitations()) {
    const std::optional<NcclSettings>& pins = setup.options.pins;
    if (pins && pins->algorithm == Algorithm::tree &&
        nccl_.version < version_with_algorithm_lists) {
      throw CannotRun("NCCL {} cannot pin Tree for all_reduce alone; that needs 2.24",
                      nccl_version_text(nccl_.version));
    }
  }

  ~NcclTransport() override { abort_all(); }

  void connect(const Group& group, int index) override { communicator(group, index); }
  void disconnect() override { abort_all(); }
  Kernels& kernels() override { return kernels_; }
  int64_t kernel_launches() const override { return kernels_.launches(); }

  BackendInfo info() const override {
    const DeviceInfo& gpu = device_->info();
    return {{{"gpu", gpu.name}, {"driver", gpu.driver}, {"nccl", nccl_version_text(nccl_.version)}},
            gpu.id,
            nccl_.version,
            limitations_};
  }

  Results execute(const Group& group, int index, Call call) override {
    if (reduces(call.collective)) {
      // NCCL would keep the error of a bad argument and fail every later call with it.
      std::string_view reason = Profile::nccl().refusal(call.input.dtype(), call.reduction.op);
      if (reason.empty()) reason = find_limitation(limitations_, call, group.size());
      if (!reason.empty()) throw Unsupported(fmt::format("{}: {}", name(call.collective), reason));
    }
    ncclComm_t comm = communicator(group, index);
    action_ = name(call.collective);
    if (call.collective == Collective::send_receive) return exchange_messages(comm, call);
    if (call.collective == Collective::barrier) {
      run(comm, {Collective::all_reduce, Tensor::zeros(DType::uint8, {1}), 1}, index, group.size());
      return {Tensor()};
    }
    return {run(comm, call, index, group.size())};
  }

 private:
  std::vector<Limitation> find_limitations() const {
    std::vector<Limitation> all = DeviceKernels::limitations();
    const DeviceInfo& gpu = device_->info();
    for (const DType dtype : {DType::float8_e4m3fn, DType::float8_e5m2}) {
      if (gpu.capability < 90) {
        all.push_back({Limitation::Work::reduce, dtype,
                       fmt::format("reducing {} needs sm_90, and {} is sm_{}", name(dtype),
                                   gpu.name, gpu.capability)});
      }
      if (nccl_.version < version_with_float8) {
        all.push_back({Limitation::Work::reduce, dtype,
                       fmt::format("reducing {} needs NCCL 2.24, not {}", name(dtype),
                                   nccl_version_text(nccl_.version))});
      }
      all.push_back({Limitation::Work::premultiply_alone, dtype,
                     fmt::format("NCCL cannot average or scale {} on one rank", name(dtype))});
    }
    return all;
  }

  ncclComm_t communicator(const Group& group, int index) {
    if (failed_) throw CannotRun("NCCL was aborted after an earlier failure");
    ncclComm_t& comm = communicators_[group];
    in_use_ = &comm;
    if (comm != nullptr) return comm;
    action_ = "connecting " + ranks_text(group.ranks());
    ncclUniqueId id;
    if (index == 0) {
      check(nccl_.GetUniqueId(&id));
      setup_.store->set(store_key(group), std::string(id.internal, sizeof id));
    } else {
      setup_.store->get(store_key(group)).copy(id.internal, sizeof id);
    }
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    check(nccl_.CommInitRankConfig(&comm, group.size(), id, index, &config));
    finish(comm);
    return comm;
  }

  /// Uploads `input`, lets `enqueue` fill a poisoned buffer, and returns that as a tensor.
  Tensor transact(ncclComm_t comm, const Tensor& input, int64_t receive_count,
                  const std::function<void(const std::byte*, std::byte*)>& enqueue) {
    Tensor result = Tensor::uninitialized(input.dtype(), {receive_count});
    std::byte* in = send_buffer_.reserve(*device_, input.size_bytes());
    std::byte* out = receive_buffer_.reserve(*device_, result.size_bytes());
    device_->fill(out, poison_byte, result.size_bytes());
    device_->upload(in, input.data(), input.size_bytes());
    enqueue(in, out);
    finish(comm);
    device_->download(result.mutable_data(), out, result.size_bytes());
    return result;
  }

  Tensor run(ncclComm_t comm, const Call& call, int index, int size) {
    cudaStream_t stream = device_->stream();
    const int64_t receive_bytes = call.receive_count * size_bytes(call.input.dtype());
    return transact(comm, call.input, call.receive_count, [&](const std::byte* in, std::byte* out) {
      if (reduces(call.collective)) {
        enqueue_reduction(comm, call, in, out);
      } else if (call.collective == Collective::all_gather) {
        check(nccl_.AllGather(in, out, call.input.size_bytes(), ncclUint8, comm, stream));
      } else if (call.collective == Collective::broadcast) {
        check(nccl_.Broadcast(in, out, receive_bytes, ncclUint8, call.root, comm, stream));
      } else {
        enqueue_exchange(comm, plan_exchange(call, index, size), in, out);
      }
    });
  }

  void enqueue_reduction(ncclComm_t comm, const Call& call, const std::byte* in, std::byte* out) {
    const int64_t count = call.input.numel();
    if (count == 0) return;
    const DType dtype = call.input.dtype();
    const ncclDataType_t type = nccl_type(dtype);
    const bool has_scalar = call.reduction.op == ReduceOp::premul_sum;
    ncclRedOp_t op = nccl_op(call.reduction.op, dtype);
    if (has_scalar) {
      Bits scalar = scalar_bits(dtype, call.reduction.scalar);
      check(nccl_.RedOpCreatePreMulSum(&op, &scalar, type, ncclScalarHostImmediate, comm));
    }
    cudaStream_t stream = device_->stream();
    if (call.collective == Collective::all_reduce) {
      check(nccl_.AllReduce(in, out, count, type, op, comm, stream));
    } else if (call.collective == Collective::reduce) {
      check(nccl_.Reduce(in, out, count, type, op, call.root, comm, stream));
    } else {
      check(nccl_.ReduceScatter(in, out, call.receive_count, type, op, comm, stream));
    }
    if (has_scalar) {
      finish(comm);
      check(nccl_.RedOpDestroy(op, comm));
    }
  }

  void enqueue_exchange(ncclComm_t comm, const Exchange& plan, const std::byte* in,
                        std::byte* out) {
    cudaStream_t stream = device_->stream();
    check(nccl_.GroupStart());
    for (const auto [peer, bytes] : plan.sends) {
      if (bytes > 0) check(nccl_.Send(in, bytes, ncclUint8, peer, comm, stream));
      in += bytes;
    }
    for (const auto [peer, bytes] : plan.receives) {
      if (bytes > 0) check(nccl_.Recv(out, bytes, ncclUint8, peer, comm, stream));
      out += bytes;
    }
    check(nccl_.GroupEnd());
  }

  Results exchange_messages(ncclComm_t comm, const Call& call) {
    Exchange plan;
    std::vector<Tensor> sent{Tensor::zeros(DType::uint8, {0})};
    for (const Send& send : call.sends) {
      plan.sends.push_back({send.peer, send.tensor.size_bytes()});
      sent.push_back(send.tensor.reinterpret(DType::uint8));
    }
    Results results;
    int64_t total_bytes = 0;
    for (const Receive& receive : call.receives) {
      results.push_back(Tensor::uninitialized(receive.dtype, {count_elements(receive.shape)}));
      plan.receives.push_back({receive.peer, results.back().size_bytes()});
      total_bytes += results.back().size_bytes();
    }
    const Tensor received = transact(
        comm, concatenate(sent), total_bytes,
        [&](const std::byte* in, std::byte* out) { enqueue_exchange(comm, plan, in, out); });
    const std::byte* unread = received.data();
    for (Tensor& result : results) {
      std::memcpy(result.mutable_data(), unread, result.size_bytes());
      unread += result.size_bytes();
    }
    return results;
  }

  /// Waits until NCCL has enqueued its work and the stream has done it.
  void finish(ncclComm_t comm) {
    const auto deadline = std::chrono::steady_clock::now() + setup_.options.timeout;
    while (true) {
      ncclResult_t state = ncclSuccess;
      check(nccl_.CommGetAsyncError(comm, &state));
      check(state);
      if (state == ncclSuccess && device_->idle()) return;
      if (std::chrono::steady_clock::now() > deadline) {
        fail(fmt::format("no end after {} s", setup_.options.timeout.count() / 1000.0));
      }
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }

  void check(ncclResult_t result) {
    if (result == ncclSuccess || result == ncclInProgress) return;
    fail(fmt::format("{} ({})", nccl_.GetErrorString(result), nccl_.GetLastError(nullptr)));
  }

  [[noreturn]] void fail(const std::string& cause) {
    failed_ = true;
    abort_all();
    throw CannotRun("NCCL failed in {}: {}", action_, cause);
  }

  /// Unlike ncclCommDestroy, an abort waits for no peer. It does free device memory, which waits
  /// for every kernel, so the communicator whose kernel may be stuck goes first.
  void abort_all() {
    if (ncclComm_t* last = std::exchange(in_use_, nullptr); last != nullptr && *last != nullptr) {
      nccl_.CommAbort(std::exchange(*last, nullptr));
    }
    for (const auto& [group, comm] : std::exchange(communicators_, {})) {
      if (comm != nullptr) nccl_.CommAbort(comm);
    }
  }

  BackendSetup setup_;
  std::unique_ptr<Device> device_;
  DeviceKernels kernels_;
  NcclLibrary nccl_;
  std::vector<Limitation> limitations_;
  Buffer send_buffer_;
  Buffer receive_buffer_;
  std::map<Group, ncclComm_t> communicators_;
  /// The entry of `communicators_` that was asked for last.
  ncclComm_t* in_use_ = nullptr;
  std::string action_;
  bool failed_ = false;
};

}  // namespace

std::unique_ptr<Backend> open_nccl_transport(const BackendSetup& setup,
                                             std::unique_ptr<Device> device) {
  return std::make_unique<NcclTransport>(setup, std::move(device));
}

}  // namespace rankcheck::cuda
