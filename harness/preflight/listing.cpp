#include "harness/preflight/listing.h"

#include <algorithm>

#include "properties/validate.h"
#include "reports/json.h"

namespace rankcheck::preflight {
namespace {

/// `F32`, `BF16` and `F8_E4M3` in safetensors; `float32` and `torch.bfloat16` from PyTorch.
bool names_floats(std::string_view dtype) {
  const std::string folded = fold_name(dtype.substr(dtype.rfind('.') + 1));
  return folded.starts_with('f') || folded.starts_with("bf") || folded == "half" ||
         folded == "double";
}

/// Takes the parser's events. A model may have far more names than `parse_json` allows an object,
/// and building no document keeps the time linear.
class ListingReader {
 public:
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
      tensor_.floating = names_floats(value);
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
    if (depth_ == 1 && tensor_.name == "weight_map") listing_.index.emplace();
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

  static bool parse_error(size_t /*position*/, const std::string& /*token*/,
                          const Json::exception& error) {
    const std::string_view message = error.what();
    throw BadInput("broken JSON: {:.300}", message.substr(message.find(' ') + 1));
  }

  Listing finish() && {
    if (listing_.index) return {{}, std::move(listing_.index)};
    if (!complaint_.empty()) throw BadInput("{}", complaint_);
    std::ranges::sort(listing_.tensors, {}, &ModelTensor::name);
    const auto twice = std::ranges::adjacent_find(listing_.tensors, {}, &ModelTensor::name);
    if (twice != listing_.tensors.end()) throw BadInput("\"{:.200}\" is given twice", twice->name);
    return std::move(listing_);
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
    if (tensor_.shape.size() > max_tensor_dims)
      complain(
          fmt::format("{} dims exceed the limit of {}", tensor_.shape.size(), max_tensor_dims));
    try {
      count_elements(tensor_.shape);
    } catch (const BadInput& error) {
      complain(error.what());
    }
    if (tensor_.name != "__metadata__") listing_.tensors.push_back(std::move(tensor_));
    return true;
  }

  static constexpr std::string_view no_shape =
      R"(expected a shape such as [4096, 1024], or an object with a "shape")";

  Listing listing_;
  std::string complaint_;
  size_t depth_ = 0;
  /// The entry that is being read, and the key within it.
  ModelTensor tensor_;
  std::string field_;
  bool in_shape_ = false;
  bool has_shape_ = false;
};

}  // namespace

Listing parse_listing(std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    throw BadInput("broken JSON: it has a NUL byte; JSON is UTF-8 text");
  ListingReader reader;
  Json::sax_parse(text.begin(), text.end(), &reader);
  return std::move(reader).finish();
}

}  // namespace rankcheck::preflight
