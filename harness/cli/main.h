#pragma once

#include "properties/registry.h"

namespace rankcheck {

/// The whole command line, on the properties and subjects of `registry`. Returns the exit status.
int main(int argc, const char* const* argv, const Registry& registry = Registry());

}  // namespace rankcheck
