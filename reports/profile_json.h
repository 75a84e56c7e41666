#pragma once

#include "local_tensor/profile.h"
#include "reports/json.h"

namespace rankcheck {

/// A name, or an object as docs/profiles.md describes it.
Profile read_profile(const Field& field);

/// Reads back as the same profile. Defaults are left out, so a plain profile is its name.
Json profile_json(const Profile& profile);

/// For a command line: a profile's name, its JSON, or else the path of a file that holds one.
Profile load_profile(const std::string& name_or_path);

}  // namespace rankcheck
