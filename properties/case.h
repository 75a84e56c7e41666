#pragma once

#include "local_tensor/profile.h"
#include "local_tensor/tensor.h"
#include "properties/args.h"
#include "properties/finding.h"

namespace rankcheck {

inline constexpr int64_t max_case_elements = int64_t{1} << 32;
inline constexpr int max_tensor_dims = 16;
inline constexpr int max_case_inputs = 4096;

struct Input {
  DType dtype = DType::float32;
  Shape shape;
  /// Empty where each rank has a tensor of its own, as in the `collective` property.
  Placements placements;
  /// The values come from here if it is set, and otherwise from `terms`.
  std::optional<uint64_t> seed;
  /// Tensors of the whole shape: one, or one per position along the Partial mesh dims.
  std::vector<Tensor> terms;

  /// The placements, where tensors of the ranks' own count as Partial along every mesh dim.
  Placements term_placements(const Mesh& mesh) const;
  int term_count(const Mesh& mesh) const;
};

/// Everything that a run depends on.
struct Case {
  std::string property;
  std::string subject = "reference";
  Mesh mesh;
  std::vector<Input> inputs;
  Args args;
  Profile profile;
  /// In a recording, the flat output that each rank must give. Otherwise empty.
  std::vector<Tensor> outputs;
  /// For each of those, the positions at which any NaN will do.
  std::vector<std::vector<int64_t>> any_nan_outputs;
  /// If not empty, the case passes only where one of these, and no other finding, is found.
  std::vector<Kind> expect;
  std::string name;
  /// JSON text, or empty.
  std::string source;

  /// The terms of one input, made from its seed if it has one.
  std::vector<Tensor> terms(size_t input) const;
  /// The elements in all terms of all inputs.
  int64_t total_elements() const;
};

}  // namespace rankcheck
