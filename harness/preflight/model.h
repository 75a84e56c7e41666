#pragma once

#include <filesystem>
#include <vector>

#include "local_tensor/shape.h"

namespace rankcheck::preflight {

struct ModelTensor {
  std::string name;
  Shape shape;
  /// True too where no dtype is given.
  bool floating = true;
};

struct Model {
  /// In order of their names, each once.
  std::vector<ModelTensor> tensors;
  /// Every file that was read.
  std::vector<std::string> files;
};

/// Reads a safetensors file, an index of such files, a folder of either, or a JSON object of names
/// to shapes. No tensor data is read, or need be there. Throws BadInput naming file and cause.
Model read_model(const std::filesystem::path& path);

}  // namespace rankcheck::preflight
