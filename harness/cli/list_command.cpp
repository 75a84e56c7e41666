#include "cuda_backend/nccl_backend.h"
#include "harness/cli/commands.h"
#include "harness/replay/gloo_backend.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

void print_property(const Property& property) {
  fmt::print("  {}: {}\n", printable(property.name()), printable(property.signature().claim));
  std::vector<std::string_view> args;
  for (const ArgSpec& spec : property.signature().args) args.push_back(spec.name);
  if (!args.empty()) fmt::print("    args: {}\n", fmt::join(args, ", "));
  for (const Subject& subject : property.subjects()) {
    fmt::print("    {:<22} {}{}\n", printable(subject.name),
               subject.role == Subject::Role::faulty ? "faulty: " : "",
               printable(subject.description));
  }
  fmt::print("\n");
}

void run_list(const Registry& registry) {
  fmt::print("Properties and their subjects\n");
  for (const auto& property : registry.properties()) print_property(*property);
  fmt::print("Profiles\n");
  for (size_t base = 0; base < profile_names.size(); ++base) {
    fmt::print("  {:<10} {}\n", profile_names[base], describe(static_cast<Profile::Base>(base)));
  }
  fmt::print("\nBackends\n  {:<10} {}\n", "simulator", "every rank in this process, on the CPU");
  const auto print_backend = [](std::string_view name, bool built, std::string_view about) {
    fmt::print("  {:<10} {}{}\n", name, about, built ? "" : " (not in this build)");
  };
  print_backend("gloo", has_gloo_backend(), "one process per rank, on the CPU");
  print_backend("nccl", has_nccl_backend(), "one process per rank, with CUDA kernels; needs a GPU");
}

}  // namespace

void add_list_command(CLI::App& app, Session& session) {
  app.add_subcommand("list", "Show the properties, subjects, profiles and backends")
      ->callback([&session] { run_list(session.registry); });
}

}  // namespace rankcheck
