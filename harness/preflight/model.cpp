#include "harness/preflight/model.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <map>

#include "harness/preflight/listing.h"
#include "properties/validate.h"
#include "reports/files.h"

namespace rankcheck::preflight {
namespace {

namespace fs = std::filesystem;

/// Without an index, only names such as `model-00001-of-00004.safetensors` tell what is missing.
void require_all_parts(const fs::path& folder, const std::vector<fs::path>& weights) {
  constexpr std::string_view of = "-of-";
  std::map<std::pair<std::string, size_t>, size_t> parts_found;
  for (const fs::path& file : weights) {
    std::string name = file.filename().string();
    const size_t end = name.rfind(of);
    if (end == std::string::npos || end == 0) continue;
    const size_t start = name.find_last_not_of("0123456789", end - 1) + 1;
    size_t parts = 0;
    std::from_chars(name.data() + end + of.size(), name.data() + name.size(), parts);
    if (start < end) ++parts_found[{name.replace(start, end - start, "*"), parts}];
  }
  for (const auto& [series, found] : parts_found) {
    if (const auto& [pattern, parts] = series; found < parts) {
      throw BadInput("{}: holds only {} of the {} files {}; fetch the rest, or name one file",
                     folder.string(), found, parts, pattern);
    }
  }
}

class ModelReader {
 public:
  void add_folder(const fs::path& folder) {
    std::vector<fs::path> indexes;
    std::vector<fs::path> weights;
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      const std::string name = entry.path().filename().string();
      if (name.starts_with('.')) continue;
      if (name.ends_with(".safetensors.index.json")) indexes.push_back(entry.path());
      if (name.ends_with(".safetensors")) weights.push_back(entry.path());
    }
    if (error) throw BadInput("{}: cannot be read: {}", folder.string(), error.message());
    // An index says which files are the model; the same weights may lie beside them once more.
    std::vector<fs::path>& files = indexes.empty() ? weights : indexes;
    if (files.empty()) {
      throw BadInput("{}: holds no .safetensors file; folders below it are not searched",
                     folder.string());
    }
    if (indexes.empty()) require_all_parts(folder, weights);
    std::ranges::sort(files);
    for (const fs::path& file : files) add_file(file);
  }

  void add_file(const fs::path& path) {
    std::error_code unknown;
    const bool is_json = fold_name(path.extension().string()) == ".json" ||
                         (fs::is_other(path, unknown) && path.extension() != ".safetensors");
    Listing listing = is_json ? read_json(path) : read_safetensors(path);
    if (listing.index) add_index(path, *listing.index);
    std::ranges::move(listing.tensors, std::back_inserter(model_.tensors));
  }

  Model finish(const fs::path& path) && {
    std::vector<ModelTensor>& tensors = model_.tensors;
    if (tensors.empty()) throw BadInput("{}: holds no tensors", path.string());
    if (!std::ranges::is_sorted(tensors, {}, &ModelTensor::name))
      std::ranges::stable_sort(tensors, {}, &ModelTensor::name);
    // A folder may hold one model in several precisions.
    std::vector<ModelTensor> distinct;
    for (ModelTensor& tensor : tensors) {
      if (distinct.empty() || distinct.back().name != tensor.name) {
        distinct.push_back(std::move(tensor));
      } else if (distinct.back().shape == tensor.shape) {
        distinct.back().floating |= tensor.floating;
      } else {
        throw BadInput("{}: \"{:.200}\" is {} in one file and {} in another; name one model's file",
                       path.string(), tensor.name, to_string(distinct.back().shape),
                       to_string(tensor.shape));
      }
    }
    tensors = std::move(distinct);
    return std::move(model_);
  }

 private:
  Listing read_json(const fs::path& path) {
    const std::string text = read_file(model_.files.emplace_back(path));
    return under_key(path.string(), [&] { return parse_listing(text); });
  }

  Listing read_safetensors(const fs::path& path) {
    std::ifstream file(model_.files.emplace_back(path), std::ios::binary);
    return under_key(path.string(), [&] { return read_safetensors_header(file); });
  }

  void add_index(const fs::path& path, const std::vector<Listing::Location>& index) {
    std::map<std::string_view, std::vector<std::string_view>> wanted;
    for (const auto& [tensor, file] : index) wanted[file].push_back(tensor);
    for (const auto& [file, names] : wanted) {
      const Listing part = under_key(
          path.string(), [&, file = file] { return read_safetensors(path.parent_path() / file); });
      for (const std::string_view name : names) {
        const auto found = std::ranges::lower_bound(part.tensors, name, {}, &ModelTensor::name);
        if (found == part.tensors.end() || found->name != name)
          throw BadInput("{}: {} does not hold \"{:.200}\"", path.string(), file, name);
        model_.tensors.push_back(*found);
      }
    }
  }

  Model model_;
};

}  // namespace

Model read_model(const fs::path& path) {
  ModelReader reader;
  std::error_code unknown;
  fs::is_directory(path, unknown) ? reader.add_folder(path) : reader.add_file(path);
  return std::move(reader).finish(path);
}

}  // namespace rankcheck::preflight
