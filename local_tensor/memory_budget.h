#pragma once

#include <cstdint>
#include <string>

namespace rankcheck {

/// What the machine, this process's control group and `ulimit -v` leave free. `/proc` and `/sys`
/// are looked for below `root`.
int64_t free_memory_bytes(const std::string& root = "");

/// The bytes that the tensors of this process may hold together: by default most of what is free
/// when first asked.
int64_t memory_budget_bytes();
void set_memory_budget_bytes(int64_t bytes);

/// `1.5 GiB`
std::string bytes_text(double bytes);

}  // namespace rankcheck
