// Loops over many elements, on one core. Each reads raw elements from `input` in the working
// folder, and writes its result to `output`.

#include <benchmark/benchmark.h>

#include <cstring>
#include <numeric>

#include "local_tensor/element.h"
#include "local_tensor/fold.h"
#include "local_tensor/quantize.h"
#include "reports/files.h"

namespace rankcheck {
namespace {

Tensor read_elements(DType dtype) {
  const std::string bytes = read_file("input");
  Tensor tensor = Tensor::uninitialized(dtype, {std::ssize(bytes) / size_bytes(dtype)});
  std::memcpy(tensor.mutable_data(), bytes.data(), tensor.size_bytes());
  return tensor;
}

template <class Compute>
void time_and_write(benchmark::State& state, Compute compute) {
  const Tensor result = compute();
  write_file("output", {reinterpret_cast<const char*>(result.data()), size_t(result.size_bytes())});
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(compute());
}

void quantize_weight(benchmark::State& state) {
  const Tensor weight = read_elements(DType::bfloat16);
  time_and_write(state, [&] { return quantize(cpu_kernels(), weight, {}).data; });
}
BENCHMARK(quantize_weight);

void sum_of_8(benchmark::State& state, DType dtype) {
  const Tensor all = read_elements(dtype);
  const int64_t count = all.numel() / 8;
  std::vector<Tensor> terms(8);
  for (int rank = 0; rank < 8; ++rank) terms[rank] = all.view(rank * count, {count});
  time_and_write(state, [&] { return fold_ideal(terms, ReduceOp::sum); });
}
BENCHMARK_CAPTURE(sum_of_8, bfloat16, DType::bfloat16);
BENCHMARK_CAPTURE(sum_of_8, float32, DType::float32);
BENCHMARK_CAPTURE(sum_of_8, float8_e4m3fn, DType::float8_e4m3fn);

RANKCHECK_VECTORISED
uint64_t add_words(const uint64_t* words, int64_t count) noexcept {
  return std::accumulate(words, words + count, uint64_t{0});
}

/// Reads every byte once, and does next to nothing with it.
void read_memory(benchmark::State& state) {
  const Tensor all = read_elements(DType::int64);
  time_and_write(state, [&] {
    const Bits sum = add_words(words<IntegerElement<int64_t>>(all.data()), all.numel());
    return Tensor::from_bits(DType::int64, {}, {&sum, 1});
  });
}
BENCHMARK(read_memory);

}  // namespace
}  // namespace rankcheck
