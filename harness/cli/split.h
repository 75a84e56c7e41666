#pragma once

// One campaign on several machines.

#include "reports/publisher.h"

namespace rankcheck {

/// `2/8`. Parts count from 0, and part N is part 0, so that counting from 1 covers them all too.
Shard parse_shard(std::string_view text);

/// A part that mpirun, srun or torchrun started beside the others, all with the same options.
class LaunchedPart {
 public:
  /// Nothing outside a launcher, or where it started one rank.
  static std::optional<LaunchedPart> find();

  const Shard& shard() const { return shard_; }

  /// Gives each file this part's number: `report.json` becomes `report.2.json`.
  void rename(Destinations& destinations);

  /// A launcher ends all ranks when one fails. So a part that has failed waits here for the others'
  /// reports, for twice as long as it took itself and half a minute.
  void wait_for_the_others() const;

 private:
  explicit LaunchedPart(Shard shard) : shard_(std::move(shard)) {}

  Shard shard_;
  std::string report_;
  std::filesystem::file_time_type start_ = std::filesystem::file_time_type::clock::now();
};

}  // namespace rankcheck
