#include <fstream>

#include "cuda_backend/device.h"
#include "cuda_backend/launch.h"
#include "cuda_backend/nccl_backend.h"
#include "cuda_backend/nccl_transport.h"
#include "local_tensor/errors.h"

namespace rankcheck {
namespace cuda {
namespace {

void check_cuda(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  throw CannotRun("CUDA could not {}: {}", action, cudaGetErrorString(status));
}

DeviceInfo describe_gpu(int ordinal) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "describe the GPU");
  int driver = 0;
  check_cuda(cudaDriverGetVersion(&driver), "name its driver");
  std::string release = "of unknown release";
  std::ifstream("/sys/module/nvidia/version") >> release;
  const auto uuid = std::bit_cast<std::array<uint8_t, sizeof(cudaUUID_t)>>(properties.uuid);
  return {properties.name, fmt::format("{:02x}", fmt::join(uuid, "")),
          10 * properties.major + properties.minor,
          fmt::format("{} for CUDA {}.{}", release, driver / 1000, driver % 1000 / 10)};
}

class Gpu final : public Device {
 public:
  explicit Gpu(int ordinal) : info_(describe_gpu(ordinal)) {
    if (info_.capability < 80) {
      throw CannotRun("{} is sm_{}; rankcheck needs sm_80 or later", info_.name, info_.capability);
    }
    check_cuda(cudaSetDevice(ordinal), "select the GPU");
    check_cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
  }

  ~Gpu() override { cudaStreamDestroy(stream_); }

  const DeviceInfo& info() const override { return info_; }
  cudaStream_t stream() const override { return stream_; }

  DeviceMemory allocate(int64_t size_bytes) override {
    void* memory = nullptr;
    check_cuda(cudaMalloc(&memory, size_bytes), fmt::format("allocate {} bytes", size_bytes));
    return {static_cast<std::byte*>(memory), cudaFree};
  }

  void fill(std::byte* to, std::byte value, int64_t size_bytes) override {
    check_cuda(cudaMemsetAsync(to, std::to_integer<int>(value), size_bytes, stream_),
               "fill memory");
  }

  void upload(std::byte* to, const void* from, int64_t size_bytes) override {
    copy(to, from, size_bytes, cudaMemcpyHostToDevice);
  }

  void download(std::byte* to, const std::byte* from, int64_t size_bytes) override {
    copy(to, from, size_bytes, cudaMemcpyDeviceToHost);
  }

  void run(const AmaxJob& job) override { check_cuda(launch(job, stream_), "launch amax"); }
  void run(const ScaleJob& job) override { check_cuda(launch(job, stream_), "launch scale"); }
  void run(const CastJob& job) override { check_cuda(launch(job, stream_), "launch cast"); }

  bool idle() override {
    const cudaError_t status = cudaStreamQuery(stream_);
    if (status == cudaErrorNotReady) return false;
    check_cuda(status, "finish a kernel");
    return true;
  }

 private:
  void copy(void* to, const void* from, int64_t size_bytes, cudaMemcpyKind kind) {
    check_cuda(cudaMemcpyAsync(to, from, size_bytes, kind, stream_), "copy memory");
    check_cuda(cudaStreamSynchronize(stream_), "finish a kernel or a copy");
  }

  DeviceInfo info_;
  cudaStream_t stream_ = nullptr;
};

}  // namespace

std::unique_ptr<Device> open_gpu(int local_rank) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) {
    throw CannotRun("no GPU is available (CUDA says: {})",
                    cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status));
  }
  return std::make_unique<Gpu>(local_rank % count);
}

}  // namespace cuda

bool has_nccl_backend() { return true; }

std::unique_ptr<Backend> open_nccl_backend(const BackendSetup& setup) {
  return cuda::open_nccl_transport(setup, cuda::open_gpu(setup.local_rank));
}

}  // namespace rankcheck
