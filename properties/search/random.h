#pragma once

#include <initializer_list>

#include "properties/seeded.h"

namespace rankcheck {

/// SplitMix64. The standard distributions differ between libraries; these are the same everywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(mix64(seed)) {}

  uint64_t next() { return mix64(state_ += 0x9e3779b97f4a7c15); }
  /// From 0 up to, not including, `bound`.
  int64_t below(uint64_t bound) { return static_cast<int64_t>(next() % bound); }
  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  /// From 0 up to, not including, 1.
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  bool chance(double probability) { return fraction() < probability; }

  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }

 private:
  uint64_t state_;
};

}  // namespace rankcheck
