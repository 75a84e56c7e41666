#include "reports/profile_json.h"

namespace rankcheck {

Profile read_profile(const Field& field) {
  const std::string& text = field.text();
  return field.blame([&] { return parse_profile(text); });
}

Json profile_json(const Profile& profile) { return name(profile.base); }

}  // namespace rankcheck
