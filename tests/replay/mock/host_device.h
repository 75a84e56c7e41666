#pragma once

#include <cstring>

#include "cuda_backend/device.h"
#include "cuda_backend/kernel_jobs.h"

namespace rankcheck {

/// Host memory, and kernels as loops.
class HostDevice final : public cuda::Device {
 public:
  explicit HostDevice(int ordinal = 0, int capability = 90)
      : info_{"a mock GPU", "mock " + std::to_string(ordinal), capability, "none"} {}

  const cuda::DeviceInfo& info() const override { return info_; }
  cudaStream_t stream() const override { return nullptr; }

  cuda::DeviceMemory allocate(int64_t size_bytes) override {
    return {new std::byte[size_bytes], std::default_delete<std::byte[]>()};
  }
  void fill(std::byte* to, std::byte value, int64_t size_bytes) override {
    std::memset(to, std::to_integer<int>(value), size_bytes);
  }
  void upload(std::byte* to, const void* from, int64_t size_bytes) override {
    std::memcpy(to, from, size_bytes);
  }
  void download(std::byte* to, const std::byte* from, int64_t size_bytes) override {
    std::memcpy(to, from, size_bytes);
  }

  void run(const cuda::AmaxJob& job) override { loop(job); }
  void run(const cuda::ScaleJob& job) override { loop(job); }
  void run(const cuda::CastJob& job) override { loop(job); }
  bool idle() override { return true; }

 private:
  template <class Job>
  static void loop(const Job& job) {
    for (int64_t i = 0; i < job.count; ++i) job(i);
  }

  cuda::DeviceInfo info_;
};

}  // namespace rankcheck
