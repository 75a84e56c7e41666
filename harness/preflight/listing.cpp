#include "harness/preflight/listing.h"

#include <algorithm>
#include <cstring>
#include <istream>

#include "properties/validate.h"
#include "reports/json.h"

namespace rankcheck::preflight {
namespace {

/// Takes the names of safetensors, such as `BF16` and `U8`, and PyTorch's, such as `torch.float32`.
/// Nothing for another: a guess could leave a parameter out of the answer.
std::optional<bool> names_floats(std::string_view dtype) {
  const std::string folded = fold_name(dtype.substr(dtype.rfind('.') + 1));
  const auto starts = [&](std::string_view start) { return folded.starts_with(start); };
  if (std::ranges::any_of(std::array{"f", "bf", "half", "double", "e4m3", "e5m2"}, starts))
    return true;
  constexpr std::array others = {"i",       "u",     "bool", "long",    "short",
                                 "qint",    "quint", "c64",  "complex", "cfloat",
                                 "cdouble", "chalf", "byte", "char",    "bits"};
  return std::ranges::any_of(others, starts) ? std::optional(false) : std::nullopt;
}

void validate_model_shape(const Shape& shape) {
  // It leaves room in 64 bits for the padding of any world size.
  constexpr int64_t most_elements = int64_t{1} << 48;
  if (shape.size() > max_tensor_dims)
    throw BadInput("{} dims exceed the limit of {}", shape.size(), max_tensor_dims);
  if (count_elements(shape) > most_elements)
    throw BadInput("{} exceeds the limit of {} elements", to_string(shape), most_elements);
}

/// What a file that is not safetensors seems to be, from its first bytes.
std::string_view guess_format(std::string_view start) {
  if (start.starts_with("version "))
    return "it is a Git LFS pointer; fetch the file with `git lfs pull`";
  if (start.starts_with("PK\3\4") || start.starts_with("\x80\2") || start.starts_with("GGUF"))
    return "it is a checkpoint in another format; list its shapes in a .json file";
  return "it does not start with a length and a `{`; names and shapes go in a .json file";
}

/// The format is a little-endian 64-bit length, that many bytes of JSON, and then the data.
std::string header_text(std::istream& file) {
  constexpr uint64_t longest_header = 100'000'000;  // The format's own limit.
  constexpr size_t length_bytes = 8;
  std::array<char, length_bytes + 1> start{};
  if (!file || file.read(start.data(), start.size()).bad())
    throw BadInput("cannot be read: {}", std::strerror(errno));
  if (file.gcount() == 0) throw BadInput("is empty");
  uint64_t length = 0;
  for (size_t i = length_bytes; i-- > 0;) length = length << 8 | static_cast<uint8_t>(start[i]);
  // Text has no zero bytes, and a length that is even near the limit ends in them.
  // A writer may put white space first, to align the data.
  const bool opens = std::string_view("{ \t\n\r").find(start.back()) != std::string_view::npos;
  if (!opens || start[length_bytes - 1] != 0 || length == 0)
    throw BadInput("is not a safetensors file: {}", guess_format({start.data(), start.size()}));
  if (length > longest_header)
    throw BadInput("its header of {} bytes exceeds the limit of {}", length, longest_header);
  std::string header(length, start.back());
  if (!file.read(header.data() + 1, static_cast<std::streamsize>(length - 1))) {
    throw BadInput("is cut short: it has {} of the {} bytes of its header", file.gcount() + 1,
                   length);
  }
  return header;
}

/// Takes the parser's events. A model may have far more names than `parse_json` allows an object,
/// and building no document keeps the time linear.
class ListingReader {
 public:
  ListingReader(std::string_view text, bool may_be_index)
      : text_(text), may_be_index_(may_be_index) {}

  Listing read() && {
    require_no_nul(text_);
    Json::sax_parse(text_.begin(), text_.end(), this);
    if (listing_.index) return {{}, std::move(listing_.index)};
    if (!complaint_.empty()) throw BadInput("{}", complaint_);
    std::ranges::sort(listing_.tensors, {}, &ModelTensor::name);
    const auto twice = std::ranges::adjacent_find(listing_.tensors, {}, &ModelTensor::name);
    if (twice != listing_.tensors.end()) throw BadInput("\"{:.200}\" is given twice", twice->name);
    return std::move(listing_);
  }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  static bool binary(Json::binary_t& /*value*/) { return false; }

  bool string(std::string& value) {
    if (depth_ == 2 && in_index()) {
      listing_.index->push_back({std::move(field_), std::move(value)});
    } else if (depth_ == 2 && !in_shape_ && field_ == "dtype") {
      const std::optional<bool> floating = names_floats(value);
      if (!floating)
        complain(fmt::format(R"(unknown dtype "{:.80}"; write one such as "bfloat16")", value));
      tensor_.floating = floating.value_or(true);
      in_pairs_ = value == "F4";
    } else {
      add(value);
    }
    return true;
  }

  bool key(std::string& key) {
    field_ = depth_ == 2 ? key : "";
    if (depth_ == 1) tensor_ = {std::move(key)};
    return true;
  }

  bool start_object(size_t /*size*/) {
    if (may_be_index_ && depth_ == 1 && tensor_.name == "weight_map") listing_.index.emplace();
    if (in_shape_ || (depth_ == 2 && in_index())) add(Json::object());
    ++depth_;
    return true;
  }

  bool start_array(size_t /*size*/) {
    if (depth_ == 0 || in_shape_ || (depth_ == 2 && in_index())) add(Json::array());
    if (depth_ == 1 || (depth_ == 2 && field_ == "shape")) {
      if (has_shape_) complain("has two shapes");
      in_shape_ = has_shape_ = true;
    }
    ++depth_;
    return true;
  }

  bool end_object() { return close(); }
  bool end_array() { return close(); }

  [[noreturn]] bool parse_error(size_t position, const std::string& /*token*/,
                                const Json::exception& error) const {
    reject_json(text_, position, error);
  }

 private:
  bool in_index() const { return listing_.index && tensor_.name == "weight_map"; }

  /// Kept until the end, since the other keys of an index may come before its `weight_map`.
  void complain(std::string_view cause) {
    if (complaint_.empty() && tensor_.name != "__metadata__")
      complaint_ = fmt::format("\"{:.200}\": {}", tensor_.name, cause);
  }

  bool add(const Json& value) {
    if (depth_ == 0) throw BadInput("expected an object of names to shapes");
    if (depth_ == 2 && in_index())
      throw BadInput("weight_map: \"{:.200}\": expected the name of a file", field_);
    if (depth_ == 1) complain(no_shape);
    if (!in_shape_) return true;
    try {
      tensor_.shape.push_back(Field(value).integer());
    } catch (const BadInput& error) {
      complain(error.what());
    }
    return true;
  }

  bool close() {
    in_shape_ = false;
    if (--depth_ != 1) return true;
    if (!std::exchange(has_shape_, false)) complain(no_shape);
    try {
      validate_model_shape(tensor_.shape);
    } catch (const BadInput& error) {
      complain(error.what());
    }
    // The header counts 4-bit values, but PyTorch's element is a pair of them.
    if (std::exchange(in_pairs_, false) && !tensor_.shape.empty())
      tensor_.shape.back() = ceil_divide(tensor_.shape.back(), 2);
    if (tensor_.name != "__metadata__") listing_.tensors.push_back(std::move(tensor_));
    return true;
  }

  static constexpr std::string_view no_shape =
      R"(expected a shape such as [4096, 1024], or an object with a "shape")";

  std::string_view text_;
  bool may_be_index_;
  Listing listing_;
  std::string complaint_;
  size_t depth_ = 0;
  /// The entry that is being read, and the key within it.
  ModelTensor tensor_;
  std::string field_;
  bool in_shape_ = false;
  bool has_shape_ = false;
  bool in_pairs_ = false;
};

}  // namespace

Listing parse_listing(std::string_view text) {
  return ListingReader(text, /*may_be_index=*/true).read();
}

Listing read_safetensors_header(std::istream& file) {
  return ListingReader(header_text(file), /*may_be_index=*/false).read();
}

}  // namespace rankcheck::preflight
