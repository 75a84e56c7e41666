// Compares with what PyTorch and torchao gave, as recorded by tests/python/torch_answers.py.

#include <fstream>
#include <nlohmann/json.hpp>

#include "local_tensor/cast.h"
#include "local_tensor/quantize.h"
#include "tests/local_tensor/support.h"

namespace rankcheck {
namespace {

using nlohmann::json;

json golden_cases(const char* key) {
  std::ifstream file(RANKCHECK_SOURCE_DIR "/tests/local_tensor/golden.json");
  json cases = std::move(json::parse(file).at(key));
  EXPECT_FALSE(cases.empty());
  return cases;
}

Shape golden_shape(const json& sizes) {
  Shape shape;
  for (const int64_t size : sizes) shape.push_back(size);
  return shape;
}

Tensor golden_tensor(const json& record) {
  Tensor tensor =
      Tensor::empty(parse_dtype(record["dtype"].get<std::string>()), golden_shape(record["shape"]));
  const std::string hex = record["hex"];
  std::byte* bytes = tensor.mutable_data();
  for (int64_t i = 0; i < tensor.size_bytes(); ++i) {
    bytes[i] = static_cast<std::byte>(std::stoi(hex.substr(2 * i, 2), nullptr, 16));
  }
  return tensor;
}

/// Bit for bit, except that any NaN equals any other.
testing::AssertionResult same_elements(const Tensor& ours, const Tensor& theirs) {
  if (ours.dtype() != theirs.dtype() || ours.numel() != theirs.numel()) {
    return testing::AssertionFailure() << to_string(ours) << " is not " << to_string(theirs);
  }
  for (int64_t i = 0; i < ours.numel(); ++i) {
    if (same_value(ours.dtype(), ours.bits(i), theirs.bits(i))) continue;
    return testing::AssertionFailure()
           << fmt::format("{} element {} is {:#x}, not {:#x}", name(ours.dtype()), i, ours.bits(i),
                          theirs.bits(i));
  }
  return testing::AssertionSuccess();
}

TEST(Golden, LayoutsAreDTensors) {
  for (const json& golden : golden_cases("layouts")) {
    const Shape shape = golden_shape(golden["shape"]);
    const Mesh mesh(golden_shape(golden["mesh"]));
    const Placements placements = parse_placements(golden["placements"].get<std::string>());
    for (int rank = 0; rank < mesh.world_size(); ++rank) {
      const Layout layout = local_layout(shape, mesh, placements, rank);
      std::vector<Indices> held;
      for (const Ranges& ranges : layout.ranges) {
        held.emplace_back();
        for (const Range& range : ranges) {
          for (int64_t i = range.start; i < range.stop; ++i) held.back().push_back(i);
        }
      }
      ASSERT_EQ(json::array({layout.shape, layout.offset, held}).dump(),
                golden["ranks"][rank].dump())
          << golden["shape"] << golden["mesh"] << golden["placements"] << " rank " << rank;
    }
  }
}

TEST(Golden, CastsBetweenAllDtypesArePyTorchs) {
  for (const json& golden : golden_cases("casts")) {
    const Tensor input = golden_tensor(golden["input"]);
    for (const json& output : golden["outputs"]) {
      const Tensor theirs = golden_tensor(output);
      EXPECT_TRUE(same_elements(cast(input, theirs.dtype()), theirs)) << name(input.dtype());
    }
  }
}

TEST(Golden, QuantisedBytesAndScalesAreTorchaos) {
  for (const json& golden : golden_cases("quantized")) {
    const Tensor data = golden_tensor(golden["data"]);
    const auto scaling = static_cast<Scaling>(
        find_name("scaling", golden["scaling"].get<std::string>(), scaling_names));
    Quantized ours = quantize(cpu_kernels(), golden_tensor(golden["input"]),
                              {data.dtype(), scaling, golden["block"][0], golden["block"][1]});
    if (scaling == Scaling::blockwise) {
      ours.scales = map_elements(ours.scales, [](auto scale) { return 1 / scale; });
    }
    ASSERT_TRUE(same_elements(ours.scales, golden_tensor(golden["scales"]))) << golden;
    ASSERT_TRUE(same_elements(ours.data, data)) << golden;
  }
}

}  // namespace
}  // namespace rankcheck
