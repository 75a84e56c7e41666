#include "local_tensor/tensor.h"

#include <nanobind/ndarray.h>

#include <cstring>

#include "local_tensor/quantize.h"
#include "python/bindings/module.h"

namespace rankcheck::python {
namespace {

/// Anything that speaks DLPack or the buffer protocol. Only its bytes count.
using Readable = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Writable = nb::ndarray<nb::c_contig, nb::device::cpu>;

Tensor tensor_from(const Readable& buffer, std::string_view dtype,
                   const std::vector<int64_t>& shape) {
  Tensor tensor = Tensor::uninitialized(parse_dtype(dtype), Shape(shape.begin(), shape.end()));
  if (std::cmp_not_equal(buffer.nbytes(), tensor.size_bytes())) {
    throw BadInput("{} bytes do not make a {} tensor of shape {}", buffer.nbytes(), dtype,
                   to_string(tensor.shape()));
  }
  if (tensor.numel() > 0) std::memcpy(tensor.mutable_data(), buffer.data(), buffer.nbytes());
  return tensor;
}

int64_t copy_to(const Tensor& tensor, const Writable& buffer, int64_t offset_bytes) {
  const auto bytes = static_cast<int64_t>(buffer.nbytes());
  if (offset_bytes < 0 || bytes > tensor.size_bytes() - offset_bytes) {
    throw BadInput("a tensor of {} bytes has no {} bytes from {} on", tensor.size_bytes(), bytes,
                   offset_bytes);
  }
  if (bytes > 0) std::memcpy(buffer.data(), tensor.data() + offset_bytes, bytes);
  return offset_bytes + bytes;
}

std::vector<Tensor> quantize_tensor(const Tensor& tensor, std::string_view dtype,
                                    std::string_view scaling, int64_t rows, int64_t columns) {
  const auto kind = static_cast<Scaling>(find_name("scaling", scaling, scaling_names));
  const auto [data, scales] =
      quantize(cpu_kernels(), tensor, {parse_dtype(dtype), kind, rows, columns});
  return {data, scales};
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::new_(&tensor_from), "buffer"_a.noconvert(), "dtype"_a, "shape"_a)
      .def_prop_ro("dtype", [](const Tensor& tensor) { return name(tensor.dtype()); })
      .def_prop_ro("shape",
                   [](const Tensor& tensor) {
                     return std::vector(tensor.shape().begin(), tensor.shape().end());
                   })

      .def("copy_to", &copy_to, "buffer"_a.noconvert(), "offset_bytes"_a = 0)
      .def("__repr__", [](const Tensor& tensor) { return to_string(tensor); });
  module.def(
      "concatenate",
      [](const std::vector<Tensor>& parts) {
        if (parts.empty()) throw BadInput("concatenate: needs a tensor");
        return concatenate(parts);
      },
      "parts"_a);
  module.def("quantize", &quantize_tensor, "tensor"_a, "dtype"_a, "scaling"_a, "block_rows"_a,
             "block_columns"_a);
}

}  // namespace rankcheck::python
