#pragma once

#include "properties/property.h"

namespace rankcheck {

/// The values that shrinking aims for, plainest first.
inline constexpr std::array<double, 10> plain_values = {0,
                                                        1,
                                                        -1,
                                                        2,
                                                        -2,
                                                        3,
                                                        0.5,
                                                        std::numeric_limits<double>::quiet_NaN(),
                                                        std::numeric_limits<double>::infinity(),
                                                        -std::numeric_limits<double>::infinity()};

/// Up to this many elements, values written out are simpler than a seed.
inline constexpr int64_t max_written_elements = 256;

/// The one meaning of "smaller". In turn: fewer strided shards, ranks, mesh dims, inputs, elements
/// and tensor dims; plainer placements, settings, dtypes and profile; plainer values, with the
/// plainest first.
bool is_simpler(const Property& property, const Case& a, const Case& b);

}  // namespace rankcheck
