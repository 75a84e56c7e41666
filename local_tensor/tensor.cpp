#include "local_tensor/tensor.h"

#include <cstring>
#include <map>
#include <mutex>
#include <tuple>

#include "local_tensor/errors.h"
#include "local_tensor/scalar.h"

namespace rankcheck {

static_assert(std::endian::native == std::endian::little, "elements are read by their low bytes");

Tensor Tensor::uninitialized(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  if (tensor.numel_ > 0) {
    tensor.storage_ =
        Storage::allocate(checked_multiply(tensor.numel_, rankcheck::size_bytes(dtype)));
    tensor.data_ = tensor.storage_->data();
  }
  return tensor;
}

Tensor Tensor::empty(DType dtype, Shape shape) {
  Tensor tensor = uninitialized(dtype, std::move(shape));
  std::fill_n(tensor.data_, tensor.size_bytes(),
              dtype == DType::boolean ? std::byte{1} : poison_byte);
  return tensor;
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor = uninitialized(dtype, std::move(shape));
  std::memset(tensor.data_, 0, tensor.size_bytes());
  return tensor;
}

Tensor Tensor::from_values(DType dtype, Shape shape, const std::vector<double>& values) {
  std::vector<Bits> elements;
  elements.reserve(values.size());
  for (const double value : values) elements.push_back(from_double(dtype, value));
  return from_bits(dtype, std::move(shape), elements);
}

Tensor Tensor::from_bits(DType dtype, Shape shape, std::span<const Bits> elements) {
  if (count_elements(shape) != std::ssize(elements)) {
    throw BadInput("shape {} holds {} elements, not {}", to_string(shape), count_elements(shape),
                   elements.size());
  }
  Tensor tensor = uninitialized(dtype, std::move(shape));
  for (int64_t i = 0; i < tensor.numel_; ++i) tensor.set_bits(i, elements[i]);
  return tensor;
}

void Tensor::unshare() {
  if (!storage_->shared()) return storage_->derived.reset();
  Tensor copy = uninitialized(dtype_, shape_);
  std::memcpy(copy.data_, data_, size_bytes());
  *this = std::move(copy);
}

Tensor Tensor::derive(const Shape& shape, std::initializer_list<int64_t> settings,
                      const std::function<Tensor()>& make) const {
  if (!storage_ || !(storage_->shared() || storage_->derived.has_value())) return make();
  using Recipe = std::tuple<const std::byte*, DType, Shape, Shape, std::vector<int64_t>>;
  using Results = std::map<Recipe, Tensor>;
  static std::recursive_mutex mutex;
  const std::scoped_lock lock(mutex);
  if (!storage_->derived.has_value()) storage_->derived = Results();
  auto& results = std::any_cast<Results&>(storage_->derived);
  const Recipe recipe{data_, dtype_, shape_, shape, settings};
  const auto found = results.find(recipe);
  return found != results.end() ? found->second : results.emplace(recipe, make()).first->second;
}

void Tensor::check_index(int64_t index) const {
  if (index < 0 || index >= numel_) {
    throw BadInput("index: element {} is outside a tensor of shape {}", index, to_string(shape_));
  }
}

Bits Tensor::bits(int64_t index) const {
  check_index(index);
  Bits bits = 0;
  switch (rankcheck::size_bytes(dtype_)) {
    case 1: std::memcpy(&bits, data_ + index, 1); break;
    case 2: std::memcpy(&bits, data_ + 2 * index, 2); break;
    case 4: std::memcpy(&bits, data_ + 4 * index, 4); break;
    default: std::memcpy(&bits, data_ + 8 * index, 8);
  }
  return bits;
}

double Tensor::value(int64_t index) const { return to_double(dtype_, bits(index)); }

void Tensor::set_bits(int64_t index, Bits bits) {
  check_index(index);
  std::memcpy(mutable_data(index), &bits, rankcheck::size_bytes(dtype_));
}

std::vector<double> Tensor::values() const {
  std::vector<double> all(numel_);
  for (int64_t i = 0; i < numel_; ++i) all[i] = value(i);
  return all;
}

Tensor Tensor::view(int64_t first, Shape shape) const {
  Tensor part(dtype_, std::move(shape));
  const int64_t count = part.numel_;
  if (first < 0 || first > numel_ || count > numel_ - first) {
    throw BadInput("view: shape {} at offset {} needs {} elements, but the storage holds {}",
                   to_string(part.shape_), first, count, numel_);
  }
  if (count > 0) {
    part.storage_ = storage_;
    part.data_ = data_ + first * rankcheck::size_bytes(dtype_);
  }
  return part;
}

Tensor Tensor::reshape(Shape shape) const {
  if (count_elements(shape) != numel_) {
    throw BadInput("reshape: shape {} does not hold {} elements", to_string(shape), numel_);
  }
  return view(0, std::move(shape));
}

Tensor Tensor::reinterpret(DType dtype) const {
  const int64_t width = rankcheck::size_bytes(dtype);
  if (size_bytes() % width != 0) {
    throw BadInput("reinterpret: {} bytes are not a whole number of {}", size_bytes(), name(dtype));
  }
  Tensor flat = *this;
  flat.dtype_ = dtype;
  flat.numel_ = size_bytes() / width;
  flat.shape_ = {flat.numel_};
  // Writing unshares, and the copy is aligned.
  if (reinterpret_cast<uintptr_t>(data_) % width != 0) flat.mutable_data();
  return flat;
}

bool operator==(const Tensor& a, const Tensor& b) {
  return a.dtype_ == b.dtype_ && a.shape_ == b.shape_ &&
         (a.data_ == b.data_ || std::memcmp(a.data_, b.data_, a.size_bytes()) == 0);
}

Tensor concatenate(std::span<const Tensor> parts) {
  if (parts.empty()) throw BadInput("concatenate: needs at least one tensor");
  if (parts.size() == 1) return parts[0].flatten();
  int64_t count = 0;
  for (const Tensor& part : parts) {
    if (part.dtype() != parts[0].dtype()) {
      throw BadInput("concatenate: {} follows {}", name(part.dtype()), name(parts[0].dtype()));
    }
    count = checked_add(count, part.numel());
  }
  Tensor joined = Tensor::uninitialized(parts[0].dtype(), {count});
  std::byte* next = joined.mutable_data();
  for (const Tensor& part : parts) next = std::copy_n(part.data(), part.size_bytes(), next);
  return joined;
}

std::string to_string(const Tensor& tensor, int64_t limit) {
  std::vector<std::string> shown;
  for (int64_t i = 0; i < std::min(limit, tensor.numel()); ++i) {
    shown.push_back(value_text(tensor.dtype(), tensor.bits(i)));
  }
  if (tensor.numel() > limit) shown.emplace_back("...");
  return fmt::format("{}{} {{{}}}", name(tensor.dtype()), to_string(tensor.shape()),
                     fmt::join(shown, ", "));
}

}  // namespace rankcheck
