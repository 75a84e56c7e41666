#include "reports/profile_json.h"

#include "local_tensor/mesh.h"
#include "local_tensor/tuning.h"
#include "properties/validate.h"
#include "reports/files.h"
#include "reports/tree_json.h"

namespace rankcheck {
namespace {

/// A rank, a member, or a number of them or of channels.
int read_small(const Field& field) {
  const int64_t value = field.integer();
  if (value < 0 || value > max_ranks) field.fail("must be from 0 to {}, not {}", max_ranks, value);
  return static_cast<int>(value);
}

std::vector<int> read_members(const Field& field) {
  return field.items<std::vector<int>>(read_small);
}

Group read_group(const Field& field) {
  const std::vector<int> ranks = read_members(field);
  return field.blame([&] { return Group::of(ranks); });
}

std::vector<ReductionTree> read_trees(const Field& field) {
  return field.items<std::vector<ReductionTree>>(read_tree);
}

int read_nccl_version(const Field& field) {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  char rest = 0;
  if (std::sscanf(field.text().c_str(), "%2u.%2u.%2u%c", &major, &minor, &patch, &rest) != 3 ||
      std::max({major, minor, patch}) > 99) {
    field.fail("must be a version such as \"2.28.9\"");
  }
  return static_cast<int>(major * 10000 + minor * 100 + patch);
}

NcclSettings read_nccl_settings(const Field& field) {
  NcclSettings settings;
  if (const auto found = field.find("algorithm")) {
    settings.algorithm = found->choice<Algorithm>("algorithm", algorithm_names);
  }
  if (const auto found = field.find("protocol")) {
    settings.protocol = found->choice<Protocol>("protocol", protocol_names);
  }
  if (const auto found = field.find("channels")) settings.channels = read_small(*found);
  if (const auto found = field.find("buffer_bytes")) settings.buffer_bytes = found->integer();
  if (const auto found = field.find("channel_bytes")) settings.channel_bytes = found->integer();
  if (const auto found = field.find("version")) settings.version = read_nccl_version(*found);
  if (const auto found = field.find("ranks_per_node")) settings.ranks_per_node = read_small(*found);
  return settings;
}

std::pair<Group, Wiring> read_wiring(const Field& field) {
  field.allow_keys({"ranks", "rings", "trees"});
  Wiring wiring;
  if (const auto rings = field.find("rings")) {
    wiring.rings = rings->items<std::vector<std::vector<int>>>(read_members);
  }
  if (const auto trees = field.find("trees")) wiring.trees = read_trees(*trees);
  return {read_group(field.at("ranks")), std::move(wiring)};
}

std::pair<ReductionSite, LearnedOrder> read_learned_order(const Field& field) {
  field.allow_keys({"collective", "ranks", "root", "count", "element_bytes", "premultiplied",
                    "trees", "stretches"});
  ReductionSite site{field.at("collective").choice<Collective>("collective", collective_names),
                     read_group(field.at("ranks")), field.at("count").integer(),
                     field.at("element_bytes").integer()};
  if (const auto root = field.find("root")) site.root = read_small(*root);
  if (const auto scaled = field.find("premultiplied")) site.premultiplied = scaled->boolean();
  const auto read_stretch = [](const Field& stretch) {
    if (stretch.size() != 2) stretch.fail("must be [length, tree]");
    return LearnedOrder::Stretch{stretch.at(size_t{0}).integer(), read_small(stretch.at(1))};
  };
  return {site.key(),
          {read_trees(field.at("trees")),
           field.at("stretches").items<std::vector<LearnedOrder::Stretch>>(read_stretch)}};
}

template <class Map, class Read>
Map read_entries(const Field& list, Read read) {
  Map entries;
  for (size_t index = 0; index < list.size(); ++index) {
    const Field item = list.at(index);
    if (!entries.insert(read(item)).second) item.fail("repeats an earlier entry");
  }
  return entries;
}

Json trees_json(const std::vector<ReductionTree>& trees) {
  Json list = Json::array();
  for (const ReductionTree& tree : trees) list.push_back(tree_json(tree));
  return list;
}

void add_nccl_settings(const NcclSettings& settings, Json& json) {
  const NcclSettings plain;
  if (settings.algorithm != plain.algorithm) {
    json["algorithm"] = algorithm_names[static_cast<size_t>(settings.algorithm)];
  }
  if (settings.protocol != plain.protocol) {
    json["protocol"] = protocol_names[static_cast<size_t>(settings.protocol)];
  }
  if (settings.channels != plain.channels) json["channels"] = settings.channels;
  if (settings.buffer_bytes) json["buffer_bytes"] = *settings.buffer_bytes;
  if (settings.channel_bytes) json["channel_bytes"] = *settings.channel_bytes;
  if (settings.version != plain.version) json["version"] = nccl_version_text(settings.version);
  if (settings.ranks_per_node != 0) json["ranks_per_node"] = settings.ranks_per_node;
}

Json learned_order_json(const ReductionSite& site, const LearnedOrder& order) {
  Json json = {{"collective", name(site.collective)}, {"ranks", site.group.ranks()}};
  if (site.collective == Collective::reduce) json["root"] = site.root;
  json["count"] = site.count;
  json["element_bytes"] = site.element_bytes;
  if (site.premultiplied) json["premultiplied"] = true;
  json["trees"] = trees_json(order.trees);
  json["stretches"] = Json::array();
  for (const auto [length, tree] : order.stretches) json["stretches"].push_back({length, tree});
  return json;
}

}  // namespace

Profile read_profile(const Field& field) {
  if (!field.json().is_object()) return {field.choice<Profile::Base>("profile", profile_names)};
  field.allow_keys({"base", "algorithm", "protocol", "channels", "buffer_bytes", "channel_bytes",
                    "version", "ranks_per_node", "groups", "learned"});
  Profile::Base base = Profile().base;
  if (const auto found = field.find("base")) {
    base = found->choice<Profile::Base>("profile", profile_names);
  }
  Tuning tuning{read_nccl_settings(field)};
  if (const auto groups = field.find("groups")) {
    tuning.groups = read_entries<std::map<Group, Wiring>>(*groups, read_wiring);
  }
  if (const auto learned = field.find("learned")) {
    tuning.learned = read_entries<LearnedOrders>(*learned, read_learned_order);
  }
  return field.blame([&] { return Profile::tuned(base, std::move(tuning)); });
}

Json profile_json(const Profile& profile) {
  if (profile.is_plain()) return name(profile.base);
  const Tuning& tuning = profile.tuning();
  Json json = {{"base", name(profile.base)}};
  add_nccl_settings(tuning.nccl, json);
  for (const auto& [group, wiring] : tuning.groups) {
    Json& entry = json["groups"].emplace_back(Json{{"ranks", group.ranks()}});
    if (!wiring.rings.empty()) entry["rings"] = wiring.rings;
    if (!wiring.trees.empty()) entry["trees"] = trees_json(wiring.trees);
  }
  if (tuning.learned) {
    json["learned"] = Json::array();
    for (const auto& [site, order] : *tuning.learned) {
      json["learned"].push_back(learned_order_json(site, order));
    }
  }
  return json;
}

Profile load_profile(const std::string& name_or_path) {
  const size_t first = name_or_path.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && name_or_path[first] == '{') {
    return read_profile(Field(parse_json(name_or_path)));
  }
  const bool is_name = std::ranges::count(profile_names, fold_name(name_or_path)) > 0;
  std::error_code absent;
  const bool is_path = name_or_path.find_first_of("./") != std::string::npos ||
                       std::filesystem::exists(name_or_path, absent);
  if (is_name || !is_path) return parse_profile(name_or_path);
  const std::string text = read_file(name_or_path);
  return under_key(name_or_path, [&] { return read_profile(Field(parse_json(text))); });
}

}  // namespace rankcheck
