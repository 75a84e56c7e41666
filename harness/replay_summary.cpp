#include "harness/replay_summary.h"

#include "harness/replay/gloo_backend.h"
#include "reports/profile_json.h"
#include "reports/report_json.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

int64_t count_gpus(std::span<const BackendInfo> ranks) {
  std::set<std::string_view> gpus;
  for (const BackendInfo& info : ranks) {
    if (!info.gpu_id.empty()) gpus.insert(info.gpu_id);
  }
  return std::ssize(gpus);
}

std::string setup_remark(const Json& setup, Profile::Base backend) {
  const auto ranks = setup["ranks"].get<int64_t>();
  const auto gpus = setup["physical_gpus"].get<int64_t>();
  if (backend == Profile::Base::gloo) {
    return fmt::format("Gloo {}: {} on the CPU, 0 physical GPUs", setup.value("gloo", ""),
                       count_text(ranks, "worker"));
  }
  return fmt::format("NCCL {}: {} on {} ({}){}", setup.value("nccl", ""),
                     count_text(ranks, "worker"), count_text(gpus, "physical GPU"),
                     setup.value("gpu", ""),
                     gpus < ranks ? "; ranks shared a GPU by posing as separate hosts" : "");
}

}  // namespace

void ReplayTotals::add(const Mesh& mesh, const Replayed& replayed, bool is_twin) {
  counts += replayed.counts;
  if (replayed.status != Replayed::Status::compared) return;
  ++compared;
  twins += is_twin ? 1 : 0;
  mismatched += replayed.comparison.difference ? 1 : 0;
  world_sizes.insert(mesh.world_size());
}

Json describe_backend(const ReplaySettings& settings, std::span<const BackendInfo> ranks) {
  Json json = {{"backend", name(settings.backend)}, {"rankcheck", version()}};
  std::map<std::string, std::set<std::string>> facts;
  for (const BackendInfo& info : ranks) {
    for (const auto& [key, value] : info.facts) facts[key].insert(value);
  }
  for (const auto& [key, values] : facts) json[key] = fmt::to_string(fmt::join(values, ", "));
  const int64_t gpus = count_gpus(ranks);
  json["ranks"] = ranks.size();
  json["physical_gpus"] = gpus;
  if (settings.backend == Profile::Base::nccl) {
    json["shared_gpus"] = gpus < std::ssize(ranks);
    json["pinned"] = settings.options.pins.has_value();
  }
  return json;
}

Json replay_summary(const ReplaySettings& settings, std::span<const BackendInfo> ranks,
                    const ReplayTotals& totals, const Profile& profile) {
  const ReplayCounts& counts = totals.counts;
  int64_t reduced = 0;
  int64_t order_only = 0;
  Json by_dtype = Json::object();
  for (const auto& [kind, elements] : counts.reduced) {
    const auto [dtype, op] = kind;
    by_dtype[name(dtype)][name(op)] = elements;
    reduced += elements;
    if (settings.backend == Profile::Base::gloo && !gloo_computes(dtype, op))
      order_only += elements;
  }
  Json json = describe_backend(settings, ranks);
  std::vector<std::string> remarks = {
      setup_remark(json, settings.backend),
      fmt::format("compared {} bit for bit: {}, {} launched, {} with a mismatch",
                  count_text(totals.compared, "case"), count_text(reduced, "reduced element"),
                  count_text(counts.kernel_launches, "CUDA kernel"), totals.mismatched)};
  const auto remark_on = [&](int64_t count, std::string_view noun, std::string_view text) {
    if (count > 0) remarks.push_back(fmt::format("{}: {}", count_text(count, noun), text));
  };
  remark_on(totals.twins, "case", "the calls mismatch or deadlock, so the reference twin was sent");
  remark_on(
      order_only, "reduced element",
      "order confirmed only, since Gloo has no bfloat16, float8, avg or premul_sum of its own");
  remark_on(counts.other_nans, "result", "NaN as predicted, but with other bits");
  remark_on(totals.recordings, "recording", "written to " + settings.record.string());
  if (settings.launch) json["launcher"] = settings.launch->launcher;
  json.update({{"cases_compared", totals.compared},
               {"cases_mismatched", totals.mismatched},
               {"reference_twins", totals.twins},
               {"world_sizes", totals.world_sizes},
               {"calls", counts.calls},
               {"reduced_elements", reduced},
               {"reduced_by_dtype", std::move(by_dtype)},
               {"order_only_elements", order_only},
               {"other_nans", counts.other_nans},
               {"kernel_launches", counts.kernel_launches},
               {"probes", counts.probes},
               {"recordings", totals.recordings},
               {"profile", profile_json(profile)},
               {"remarks", remarks}});
  return json;
}

}  // namespace rankcheck
