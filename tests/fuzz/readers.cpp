#include "tests/fuzz/readers.h"

#include <sstream>

#include "harness/preflight/answer_json.h"
#include "harness/preflight/answer_text.h"
#include "harness/preflight/listing.h"
#include "properties/evaluate.h"
#include "properties/validate.h"
#include "reports/baseline.h"
#include "reports/case_json.h"
#include "reports/condition.h"
#include "reports/github.h"
#include "reports/html/page.h"
#include "reports/junit.h"
#include "reports/profile_json.h"
#include "reports/report_json.h"
#include "reports/terminal.h"

namespace rankcheck::fuzzing {
namespace {

const Registry& built_in() {
  static const Registry registry;
  return registry;
}

/// For what follows a reader's consent, where BadInput is a fault too.
template <class Action>
auto surely(Action&& action) {
  try {
    return action();
  } catch (const BadInput& error) {
    throw std::logic_error(fmt::format("refused after it was read: {}", error.what()));
  }
}

bool same_inputs(const Input& a, const Input& b) {
  return std::tie(a.dtype, a.shape, a.placements, a.seed, a.terms) ==
         std::tie(b.dtype, b.shape, b.placements, b.seed, b.terms);
}

void use_case(std::string_view bytes) {
  constexpr double most_run_bytes = 64 << 10;
  constexpr int most_run_ranks = 16;
  const auto read = [](std::string_view text) {
    return read_case(Field(parse_json(text)), built_in());
  };
  const auto all_but_inputs = [](const Case& of) {
    return std::tie(of.property, of.subject, of.mesh.sizes(), of.args.entries(), of.profile,
                    of.outputs, of.any_nan_outputs, of.expect, of.name);
  };
  const Case given = read(bytes);
  const Property& property = built_in().property(given.property);
  const double needed_bytes = memory_needed_bytes(property, given);
  surely([&] {
    const std::string text = json_text(case_json(given));
    const Case again = read(text);
    invariant(json_text(case_json(again)) == text, "a case is written the same way twice");
    // A NaN among the settings equals nothing.
    const bool comparable = all_but_inputs(given) == all_but_inputs(Case(given));
    invariant(!comparable || all_but_inputs(again) == all_but_inputs(given), "a case reads back");
    invariant(std::ranges::equal(again.inputs, given.inputs, same_inputs), "inputs read back");
  });
  if (needed_bytes > most_run_bytes || given.mesh.world_size() > most_run_ranks) return;
  const Verdict verdict = evaluate(property, given);
  invariant(!verdict.finding || given.subject != "reference" || !given.outputs.empty(),
            "a reference subject is never blamed");
}

void use_placements(std::string_view bytes) {
  const Placements written = parse_placements(bytes);
  invariant(surely([&] { return parse_placements(to_string(written)); }) == written,
            "placements read back");
  const Shape shape = {7, 1, 12};
  Shape sizes(written.size(), 2);
  if (!sizes.empty()) sizes[0] = 3;
  const Mesh mesh(sizes);
  const Placements placements = resolve_placements(written, mesh, shape);
  int64_t held = 0;
  for (int rank = 0; rank < mesh.world_size(); ++rank)
    held += count_elements(local_layout(shape, mesh, placements, rank).shape);
  const int parts = mesh.size(mesh_dims(placements, Placement::Kind::shard));
  invariant(held * parts == count_elements(shape) * mesh.world_size(), "shards add up");
}

void use_profile(std::string_view bytes) {
  const auto read = [](std::string_view text) { return read_profile(Field(parse_json(text))); };
  const Profile profile = read(bytes);
  invariant(surely([&] { return read(json_text(profile_json(profile))); }) == profile,
            "a profile reads back");
  // The groups and sizes are those of the profiles in tests/cli/format-1.
  for (const int world : {3, 4}) {
    Case given{"collective"};
    given.mesh = Mesh({world});
    given.inputs = {{.shape = {7}, .seed = 1}};
    given.args = {{"collective", std::string("all_reduce")}};
    given.profile = profile;
    invariant(!evaluate(built_in().property(given.property), given).finding,
              "a sum is right under any profile");
  }
}

void use_baseline(std::string_view bytes) {
  const std::string text = Baseline::parse("baseline", bytes).text();
  invariant(surely([&] { return Baseline::parse("baseline", text); }).text() == text,
            "a baseline reads back");
}

void use_report(std::string_view bytes) {
  const auto read = [](std::string_view text) { return read_report(Field(parse_json(text))); };
  Report report = read(bytes);
  surely([&] {
    const std::string text = pretty_json(report_json(report));
    invariant(pretty_json(report_json(read(text))) == text, "a report reads back");
    if (report.grid.sweep) fit_conditions(report);
    for (const auto write : {html_text, junit_text, markdown_text, github_annotations})
      write(report);
    terminal_text(report, {.verbose = true});
  });
  report.append(Report(report));
  surely([&] {
    read(json_text(report_json(report)));
    report.fail_also_on({Kind::order_dependent});
    Baseline empty;
    empty.withdraw_others(report);
    empty.update(report);
    empty.excuse(report);
  });
}

void use_listing(preflight::Listing listing) {
  if (listing.tensors.empty()) return;
  const preflight::Job job{.float8 = Recipe(), .muon = true};
  const preflight::Plan plan = make_plan({std::move(listing.tensors)}, job, {});
  surely([&] {
    const preflight::Answer answer = answer_for(built_in(), plan, 3, 3);
    answer_text(answer, /*verbose=*/true);
    answer_json(answer);
  });
}

void use_safetensors(std::string_view bytes) {
  std::istringstream file{std::string(bytes)};
  use_listing(preflight::read_safetensors_header(file));
}

void use_shapes(std::string_view bytes) { use_listing(preflight::parse_listing(bytes)); }

}  // namespace

Reader find_reader(std::string_view name) {
  constexpr std::array<std::string_view, 7> names = {"case",   "placements",  "profile", "baseline",
                                                     "report", "safetensors", "shapes"};
  constexpr std::array<Reader, names.size()> readers = {
      use_case, use_placements, use_profile, use_baseline, use_report, use_safetensors, use_shapes};
  return readers[find_name("reader", name, names)];
}

bool accepts(Reader reader, std::string_view bytes) {
  try {
    reader(bytes);
    return true;
  } catch (const BadInput&) {
    return false;
  }
}

}  // namespace rankcheck::fuzzing
