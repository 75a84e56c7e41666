#pragma once

#include "local_tensor/reduction_tree.h"
#include "reports/json.h"

namespace rankcheck {

/// A list of `[into, from]`, whose members are below its length plus one.
ReductionTree read_tree(const Field& field);
Json tree_json(const ReductionTree& tree);

}  // namespace rankcheck
