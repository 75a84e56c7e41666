#pragma once

// The drawings of the HTML report. They take their colours from the classes in style.h.

#include "properties/finding.h"
#include "reports/grid.h"

namespace rankcheck {

/// World size down, tensor size across. A grid too fine to draw has its cells pooled.
std::string heat_map_figure(const Grid& grid);

std::string ownership_figure(const Picture& picture);

/// Only the written order, for a group too large to draw.
std::string tree_figure(const OrderResult& order);

/// Both values bit by bit, with the bits that differ marked.
std::string bits_figure(const Element& expected, const Element& actual);

}  // namespace rankcheck
