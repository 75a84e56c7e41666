#pragma once

#include <iosfwd>
#include <optional>

#include "harness/preflight/model.h"

namespace rankcheck::preflight {

/// What one JSON document says of a model: its tensors, or for an index the file of each.
struct Listing {
  struct Location {
    std::string tensor;
    std::string file;
  };

  /// In order of their names.
  std::vector<ModelTensor> tensors;
  std::optional<std::vector<Location>> index;
};

/// Reads an index of safetensors files, or an object of names to shapes. Throws BadInput.
Listing parse_listing(std::string_view text);

/// Reads no further than the header. Throws BadInput.
Listing read_safetensors_header(std::istream& file);

}  // namespace rankcheck::preflight
