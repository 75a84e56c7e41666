#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <string>

namespace rankcheck::cuda {

struct AmaxJob;
struct ScaleJob;
struct CastJob;

struct DeviceInfo {
  std::string name;
  /// The same in every process that uses this card.
  std::string id;
  /// 90 for sm_90.
  int capability;
  std::string driver;
};

using DeviceMemory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// One GPU and one stream on it, which orders all of these. Failures throw CannotRun.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual cudaStream_t stream() const = 0;

  virtual DeviceMemory allocate(int64_t size_bytes) = 0;
  virtual void fill(std::byte* to, std::byte value, int64_t size_bytes) = 0;
  /// Both return when the copy is done.
  virtual void upload(std::byte* to, const void* from, int64_t size_bytes) = 0;
  virtual void download(std::byte* to, const std::byte* from, int64_t size_bytes) = 0;

  virtual void run(const AmaxJob& job) = 0;
  virtual void run(const ScaleJob& job) = 0;
  virtual void run(const CastJob& job) = 0;

  /// Whether the stream has finished its work.
  virtual bool idle() = 0;
};

/// The visible GPUs are dealt out to the local ranks in turn. Throws CannotRun if there is none, or
/// if this one is older than sm_80.
std::unique_ptr<Device> open_gpu(int local_rank);

}  // namespace rankcheck::cuda
