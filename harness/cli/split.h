#pragma once

// One campaign on several machines.

#include "reports/publisher.h"

namespace rankcheck {

/// `2/8`. Parts count from 0, and part N is part 0, so that counting from 1 covers them all too.
Shard parse_shard(std::string_view text);

/// A part that mpirun, srun or torchrun started beside the others, all with the same options.
///
/// A launcher's variables are inherited too, as by a command that only rank 0 of a job runs. So the
/// parts show each other, by files beside their reports, that all of them ran.
class LaunchedPart {
 public:
  /// Nothing outside a launcher, where it started one rank, or if no file is written. Gives each
  /// file this part's number: `report.json` becomes `report.2.json`.
  static std::optional<LaunchedPart> find(Destinations& destinations);

  const Shard& shard() const { return shard_; }

  /// Shows the others that this part runs.
  void begin();

  /// Stops the report unless all others begin within half a minute.
  void require_the_others(Report& report);

  /// Once the files are written. A launcher ends all ranks when one fails, so a part that has
  /// failed waits here for the others' files, for twice as long as it took itself and half a
  /// minute.
  void end(ExitStatus status) const;

 private:
  using FileTime = std::filesystem::file_time_type;

  LaunchedPart(Shard shard, std::string file) : shard_(std::move(shard)), file_(std::move(file)) {}

  std::filesystem::path mark_of(int part) const;
  /// No part of this run ends before all have begun, so an older file is from another run.
  bool has_ended(int part) const;
  /// Returns the first part that is not `ready` by the deadline, if there is one.
  std::optional<int> wait_for_all(FileTime deadline,
                                  const std::function<bool(int part)>& ready) const;

  Shard shard_;
  /// The last that a part writes, without its number.
  std::string file_;
  FileTime start_ = FileTime::clock::now();
  /// The same by the clock of the file system.
  FileTime marked_;
  bool alone_ = false;
};

}  // namespace rankcheck
