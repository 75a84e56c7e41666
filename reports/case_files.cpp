#include "reports/case_files.h"

#include "properties/validate.h"
#include "reports/case_json.h"
#include "reports/files.h"

namespace rankcheck {
namespace {

std::string extension_of(const std::filesystem::path& path) {
  return fold_name(path.extension().string());
}

std::vector<std::filesystem::path> case_files_below(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::vector<fs::path> files;
  try {
    const auto options = fs::directory_options::follow_directory_symlink;
    for (auto entry = fs::recursive_directory_iterator(folder, options); entry != end(entry);
         ++entry) {
      const std::string extension = extension_of(entry->path());
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if ((extension == ".json" || extension == ".jsonl") && !entry->is_directory()) {
        files.push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw BadInput("{}: cannot be listed: {}", folder.string(), error.code().message());
  }
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace

void CaseLoader::add_case(const std::string& file, int64_t line, std::string_view text) {
  Origin origin{std::ssize(cases_), file, line};
  try {
    const Json json = parse_json(text);
    Case given = read_case(Field(json), registry_);
    require_memory(registry_.property(given.property), given);
    origin.name = given.name;
    cases_.push_back({std::move(given), std::move(origin)});
  } catch (const BadInput& error) {
    // The parser expected the text to end, or to go on.
    const std::string_view cause = error.what();
    const bool misplaced = cause.find("end of input") != std::string_view::npos;
    throw BadInput(
        "{}: {}{}", origin.place(), cause,
        misplaced ? "; a .json file holds one case, and a .jsonl file one on each line" : "");
  }
}

void CaseLoader::add_text(const std::string& file, std::string_view text) {
  files_.push_back(file);
  if (extension_of(file) != ".jsonl") return add_case(file, 0, text);
  const size_t before = cases_.size();
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    // The last three bytes are a byte-order mark's.
    if (line.find_first_not_of(" \t\r\xef\xbb\xbf") != std::string_view::npos)
      add_case(file, number, line);
  }
  if (cases_.size() == before) throw BadInput("{}: has no cases", file);
}

size_t CaseLoader::add_path(const std::filesystem::path& path) {
  const size_t before = cases_.size();
  std::error_code unreadable;  // Reading it will say why.
  const bool is_folder = std::filesystem::is_directory(path, unreadable);
  for (const std::filesystem::path& file : is_folder ? case_files_below(path) : std::vector{path}) {
    add_text(file.string(), read_file(file));
  }
  return cases_.size() - before;
}

}  // namespace rankcheck
