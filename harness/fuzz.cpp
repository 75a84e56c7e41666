#include "harness/fuzz.h"

#include "properties/rapidcheck/generator.h"
#include "reports/files.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

bool has_user_subjects(const Property& property) {
  return std::any_of(property.subjects().begin(), property.subjects().end(),
                     [](const Subject& subject) { return subject.role == Subject::Role::user; });
}

}  // namespace

std::vector<Target> select_targets(const Registry& registry,
                                   const std::vector<std::string>& properties,
                                   const std::vector<std::string>& subjects) {
  std::set<const Property*> named;
  for (const std::string& name : properties) named.insert(&registry.property(name));
  std::vector<const Property*> chosen;
  std::vector<std::string_view> known = {"all"};
  for (const auto& property : registry.properties()) {
    if (!named.empty() && !named.contains(property.get())) continue;
    chosen.push_back(property.get());
    for (const Subject& subject : property->subjects()) {
      if (std::find(known.begin(), known.end(), subject.name) == known.end())
        known.push_back(subject.name);
    }
  }
  std::set<std::string_view> wanted;
  for (const std::string& name : subjects) wanted.insert(known[find_name("subject", name, known)]);
  const bool any_own = std::any_of(chosen.begin(), chosen.end(), [](const auto* property) {
    return has_user_subjects(*property);
  });
  std::vector<Target> targets;
  for (const Property* property : chosen) {
    const bool own = named.empty() ? any_own : has_user_subjects(*property);
    const size_t before = targets.size();
    for (const Subject& subject : property->subjects()) {
      if (wanted.empty() ? subject.role == (own ? Subject::Role::user : Subject::Role::reference)
                         : wanted.contains("all") || wanted.contains(subject.name)) {
        targets.push_back({property, subject.name});
      }
    }
    if (!named.empty() && targets.size() == before) {
      throw BadInput("{} has none of the subjects asked for; `rankcheck list` shows its own",
                     property->name());
    }
  }
  return targets;
}

std::function<Case(int64_t)> case_drawer(const std::vector<Target>& targets, uint64_t seed,
                                         const DrawOptions& options) {
  std::vector<std::pair<rc::Gen<Case>, uint64_t>> generators;
  generators.reserve(targets.size());
  for (const auto& [property, subject] : targets) {
    generators.emplace_back(case_generator(*property, subject, options),
                            stable_hash(property->name() + "/" + subject));
  }
  return [generators = std::move(generators), seed](int64_t number) {
    const auto& [generator, key] = generators[number % std::ssize(generators)];
    const rc::Random random(
        rc::Random::Key{seed, key, static_cast<uint64_t>(number / std::ssize(generators)), 0});
    return generator(random, rc::kNominalSize).value();
  };
}

std::vector<std::filesystem::path> save_new_cases(const Report& report,
                                                  const std::filesystem::path& folder) {
  constexpr size_t longest_stem = 120;
  std::vector<std::filesystem::path> saved;
  for (const auto& [key, entry] : report.entries) {
    if (!report.fails(entry) || !entry.origins[0].file.empty()) continue;
    std::string stem = key.first.substr(0, longest_stem);
    std::replace_if(
        stem.begin(), stem.end(),
        [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; }, '-');
    const std::string text = json_text(entry.shrunk_case) + "\n";
    write_file(
        saved.emplace_back(folder / fmt::format("{}-{:08x}.json", stem, stable_hash(text) >> 32)),
        text);
  }
  return saved;
}

}  // namespace rankcheck
