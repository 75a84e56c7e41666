#pragma once

#include <bitset>

#include "properties/function/judge.h"

namespace rankcheck {

/// The features of a case that a fault may need. Those of a shrunk case tell one fault of a
/// function from another. `cache` is no feature of the case: it fails only after other calls.
inline constexpr std::array<std::string_view, 7> trigger_names = {
    "shard", "uneven", "strided", "partial-sum", "partial-max-min", "nan-inf", "cache"};

using Triggers = std::bitset<trigger_names.size()>;

inline constexpr size_t cache_trigger = trigger_names.size() - 1;

Triggers triggers_of(const Case& given);

struct Failure {
  Case given;
  Finding finding;
};

/// Whether `later` may be the fault `known` again: it is alike, or a NaN has joined a wrong value.
bool is_alike(const Finding& later, const Finding& known);

/// Whether it shows again on the ranks that showed it, but not afresh.
bool needs_cache(const Code& code, const Failure& failure);

/// Makes it the simplest case with such a finding and no further triggers that `runs` calls on the
/// ranks reach. Where the backend matters, it prefers one that Gloo shows too. If the code throws,
/// `failure` is the simplest so far.
void shrink_failure(const Code& code, Failure& failure, int64_t runs);

}  // namespace rankcheck
