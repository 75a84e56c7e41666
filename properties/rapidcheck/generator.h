#pragma once

// Drawing and shrinking as RapidCheck generators. The property must outlive what is made from it.

#include <rapidcheck.h>

#include "properties/search/draw.h"
#include "properties/search/shrink.h"

namespace rankcheck {

/// Cases for one subject. RapidCheck's size is not used: the edges matter from the first case on.
rc::Gen<Case> case_generator(const Property& property, std::string subject,
                             DrawOptions options = {});

}  // namespace rankcheck
