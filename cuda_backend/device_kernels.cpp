#include "cuda_backend/device_kernels.h"

#include "cuda_backend/kernel_jobs.h"
#include "local_tensor/errors.h"

namespace rankcheck::cuda {
namespace {

std::string no_conversion(DType dtype) {
  return fmt::format("CUDA has no conversion for {}", name(dtype));
}

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return Format::f32;
    case DType::float64: return Format::f64;
    case DType::bfloat16: return Format::bf16;
    case DType::float16: return Format::f16;
    case DType::float8_e4m3fn: return Format::e4m3;
    case DType::float8_e5m2: return Format::e5m2;
    default: throw Unsupported(no_conversion(dtype));
  }
}

/// The device's copies of one launch's arguments. Each has an allocation of its own, so that
/// compute-sanitizer sees a kernel overrun it.
class Staging {
 public:
  explicit Staging(Device& device) : device_(device) {}

  std::byte* upload(const void* data, int64_t size_bytes) {
    std::byte* copy = held_.emplace_back(device_.allocate(size_bytes)).get();
    device_.upload(copy, data, size_bytes);
    return copy;
  }

  std::byte* upload(const Tensor& tensor) { return upload(tensor.data(), tensor.size_bytes()); }

  const int64_t* upload(const std::vector<int64_t>& numbers) {
    const std::span bytes = std::as_bytes(std::span(numbers));
    return reinterpret_cast<const int64_t*>(upload(bytes.data(), std::ssize(bytes)));
  }

  TiledShard upload(const Tensor& tensor, const TileMap& tiles) {
    std::vector<int64_t> columns;
    for (const TileMap::Run& run : tiles.runs) columns.insert(columns.end(), run.length, run.tile);
    return {upload(tensor), format_of(tensor.dtype()), std::ssize(columns), upload(tiles.row_tiles),
            upload(columns)};
  }

  /// Room for a result, every byte of which starts as `value`.
  std::byte* output(const Tensor& out, std::byte value) {
    output_ = held_.emplace_back(device_.allocate(out.size_bytes())).get();
    device_.fill(output_, value, out.size_bytes());
    return output_;
  }

  template <class Job>
  void run(const Job& job, Tensor& out) {
    device_.run(job);
    device_.download(out.mutable_data(), output_, out.size_bytes());
  }

 private:
  Device& device_;
  std::vector<DeviceMemory> held_;
  std::byte* output_ = nullptr;
};

}  // namespace

std::vector<Limitation> DeviceKernels::limitations() {
  std::vector<Limitation> all;
  for (const DType dtype : {DType::float8_e4m3fnuz, DType::float8_e5m2fnuz}) {
    all.push_back({Limitation::Work::quantize, dtype, no_conversion(dtype)});
  }
  return all;
}

void DeviceKernels::run_amax(const Tensor& tensor, const TileMap& tiles, Tensor& out) {
  Staging staging(device_);
  staging.run(
      AmaxJob{tensor.numel(), staging.upload(tensor, tiles), staging.output(out, std::byte{0})},
      out);
  ++launches_;
}

void DeviceKernels::run_scale(const Tensor& amax, DType target, Tensor& out) {
  Staging staging(device_);
  staging.run(
      ScaleJob{amax.numel(), staging.upload(amax), format_of(amax.dtype()), format_of(target),
               out.dtype() == DType::uint8, staging.output(out, poison_byte)},
      out);
  ++launches_;
}

void DeviceKernels::run_cast(const Tensor& tensor, const Tensor& scales, const TileMap& tiles,
                             Tensor& out) {
  Staging staging(device_);
  staging.run(CastJob{tensor.numel(), staging.upload(tensor, tiles), staging.upload(scales),
                      scales.dtype() == DType::uint8, format_of(out.dtype()),
                      reinterpret_cast<uint8_t*>(staging.output(out, poison_byte))},
              out);
  ++launches_;
}

}  // namespace rankcheck::cuda
