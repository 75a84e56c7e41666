#pragma once

#include "properties/finding.h"
#include "reports/json.h"

namespace rankcheck {

Json finding_json(const Finding& finding);

/// Passes over keys that it does not know, such as those that a report adds.
Finding read_finding(const Field& field);

Json table_json(const Table& table);
Table read_table(const Field& field);

Json picture_json(const Picture& picture);
Picture read_picture(const Field& field);

}  // namespace rankcheck
