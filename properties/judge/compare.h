#pragma once

// The checks that every property shares. Each adds what it finds to a Verdict, and those that
// return a bool return whether they found nothing. `site` names the output.

#include "properties/judge/differences.h"
#include "properties/property.h"

namespace rankcheck {

inline Element element_of(const Tensor& tensor, int64_t index) {
  return {tensor.dtype(), tensor.bits(index)};
}

/// `1.5 (0x3fc00000)`
std::string to_string(const Element& element);

/// Every rank returned `count` tensors.
bool check_output_count(const Evidence& evidence, size_t count, Verdict& verdict);

/// Output `index` of all ranks, taken to lie under `placements`.
LocalTensor collect_output(const Evidence& evidence, size_t index, const Shape& shape,
                           const Placements& placements);

/// The same under the placements that the subject states, if they are valid and the same on all
/// ranks.
std::optional<LocalTensor> collect_placed_output(const Evidence& evidence, size_t index,
                                                 const Shape& shape, Verdict& verdict);

/// Every rank has `dtype` and the shape that `shape_of` gives it. That may be nothing, for any.
bool check_metadata(std::string_view site, std::span<const Tensor> ranks, DType dtype,
                    const std::function<std::optional<Shape>(int rank)>& shape_of,
                    Verdict& verdict);

/// Every rank has `dtype` and the shape of its layout, and replicas agree bit for bit.
bool check_structure(std::string_view site, const LocalTensor& output, DType dtype,
                     Verdict& verdict);

/// A finding about one element of a rank's shard, with no message yet.
Finding element_finding(Kind kind, std::string_view site, int rank, const Layout& layout,
                        int64_t local, Element expected, Element actual);

/// What each rank holds at `index` of the whole, in each of the named tensors.
Table element_table(const Shape& index, int focus,
                    const std::vector<std::pair<std::string, const LocalTensor*>>& tensors);

/// Whether a NaN or Inf went into the element at this index of the whole.
using Tainted = std::function<bool(const Shape& index)>;

/// `actual`, which is the shard `layout` of a rank, is `expected` bit for bit.
void check_bits(std::string_view site, int rank, const Layout& layout, const Tensor& actual,
                const Tensor& expected, Verdict& verdict, const Tainted& tainted = {});

/// `output`, whose structure is right, holds these terms bit for bit.
void check_holds(std::string_view site, const LocalTensor& output, std::span<const Tensor> terms,
                 Verdict& verdict, const Tainted& tainted = {});

/// The layout of a tensor that is not sharded.
Layout whole_layout(const Shape& shape);

}  // namespace rankcheck
