#pragma once

#include "local_tensor/profile.h"
#include "reports/json.h"

namespace rankcheck {

Profile read_profile(const Field& field);
Json profile_json(const Profile& profile);

}  // namespace rankcheck
