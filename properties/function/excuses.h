#pragma once

#include <map>

#include "properties/function/pairing.h"

namespace rankcheck {

/// Tells rounding and the order of summation from faults, by running a trial again in other ways.
///
/// Rounding differences scale with the precision and faults do not. From float32 to float64 they
/// shrink by 2^29, so the line is drawn half-way, at the square root of that.
class Excuses {
 public:
  /// All three must outlive it.
  Excuses(const Code& code, const Trial& trial, const std::vector<PairedResult>& results)
      : code_(code), trial_(trial), results_(results) {}

  /// The note that accounts for an element which differs from the plain call's, if one does.
  std::optional<Kind> of(size_t result, int64_t index);

 private:
  enum class Way : uint8_t { in_float64, in_float32, with_equal_terms, afresh };

  /// A result of another way of running.
  struct Rerun {
    Tensor plain;
    Tensor actual;
    /// The largest finite magnitude in `plain`, and in that or a floating input.
    double largest;
    double scale;

    double gap(int64_t index) const;
    /// For a run in float64: whether its gap is what is left of rounding in a narrower one.
    bool shrank_from(int64_t index, double narrow_gap) const;
    /// To half of the digits of `dtype`.
    bool agrees(int64_t index, DType dtype) const;
  };

  Trial trial_for(Way way) const;
  /// Null if the code does not run in that way.
  const Rerun* rerun(Way way, size_t result);
  bool is_rounding(size_t result, int64_t index);
  /// Whether the run in float64 does the same work as the trial, only more precisely.
  bool float64_is_a_witness(size_t result, int64_t index);
  bool comes_from_cache(size_t result, int64_t index);
  bool depends_on_dtype();
  bool is_expansion(size_t result, int64_t index);
  bool plain_gives_it_reordered(size_t result, int64_t index);

  const Code& code_;
  const Trial& trial_;
  const std::vector<PairedResult>& results_;
  std::map<Way, std::vector<Rerun>> reruns_;
  std::optional<bool> depends_on_dtype_;
  /// The plain call on reordered inputs: as written, and in float64.
  std::optional<std::vector<std::pair<PlainRun, PlainRun>>> reordered_;
};

}  // namespace rankcheck
