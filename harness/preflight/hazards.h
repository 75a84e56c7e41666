#pragma once

// What sharding does to one parameter. Every hazard is the condition under which one built-in
// subject fails, asked of the layouts, traits and tilings that the subject itself runs on.

#include <bitset>

#include "local_tensor/quantize.h"
#include "properties/case.h"

namespace rankcheck::preflight {

enum class Hazard : uint8_t {
  uneven_float8,
  unequal_muon,
  cut_block,
  empty_shard,
  uneven_inner_dim,
  uneven_tp
};

inline constexpr std::array<std::string_view, 6> hazard_names = {
    "uneven-float8", "unequal-muon", "cut-block", "empty-shard", "uneven-inner-dim", "uneven-tp"};

constexpr std::string_view name(Hazard hazard) { return hazard_names[static_cast<size_t>(hazard)]; }

/// What goes wrong, and in which code.
std::string_view describe(Hazard hazard);

using Hazards = std::bitset<hazard_names.size()>;

/// What the ranks do, whatever their number. FSDP shards over the ranks that the degrees leave.
struct Job {
  int tp = 1;
  int replicate = 1;
  std::optional<Recipe> float8;
  bool muon = false;
  /// Those that the user's code is known to handle.
  Hazards allowed;

  /// World sizes are the multiples of this.
  int step() const { return tp * replicate; }
};

/// A tensor, and how the job treats it.
struct Parameter {
  Shape shape;
  Placement fsdp;
  /// Cuts first; FSDP then shards what each tensor-parallel rank holds.
  Placement tp;
  bool float8 = false;
  bool muon = false;
};

/// One dim of a parameter that is about to be divided.
struct Split {
  /// The dim alone, with the length of the float8 blocks along it.
  Tiling tiling;
  /// What uneven shards, empty shards and a shard edge inside a tile each lead to.
  Hazards if_uneven;
  Hazards if_empty;
  Hazards if_cut;
  bool by_tp = false;
  /// The tensor-parallel pieces of the dim that have this length.
  int64_t pieces = 1;

  struct Effect {
    Hazards hazards;
    /// The indices that FSDP adds to the dim to make the shards equal.
    int64_t padding = 0;
  };

  int64_t length() const { return tiling.shape[0]; }
  Effect effect(int64_t parts) const;
};

/// The splits of one parameter, which are all that its hazards depend on.
class Exposure {
 public:
  Exposure(const Parameter& parameter, const Job& job);

  /// The effect of all splits, where FSDP shards over `degree` ranks.
  Split::Effect effect(int64_t degree) const;
  /// The hazards that no world size avoids.
  Hazards from_tp() const { return from_tp_; }
  /// The split that has this hazard at `degree`.
  const Split& culprit(Hazard hazard, int64_t degree) const;

  /// Equal for exposures with the same effects.
  SmallVector<int64_t, 13> key() const;

 private:
  std::optional<Split> tp_split_;
  Hazards from_tp_;
  SmallVector<Split, 1> fsdp_splits_;
};

/// A case in which `split` alone, into `parts`, meets the subject that has this hazard.
Case hazard_case(Hazard hazard, const Parameter& parameter, const Job& job, const Split& split,
                 int64_t length, int64_t parts);

}  // namespace rankcheck::preflight
