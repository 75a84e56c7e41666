#pragma once

#include "harness/replay/compare.h"
#include "harness/replay/workers.h"
#include "local_tensor/probe.h"

namespace rankcheck {

/// Where the profile that predicts the backend comes from.
struct Prediction {
  enum class Source : uint8_t {
    probed,   ///< `profile`, with the rings and trees that each group turns out to have.
    learned,  ///< The base of `profile`, with the order of every reduction learned.
    given,    ///< `profile` as it is.
  };

  Source source = Source::probed;
  Profile profile;
};

/// What the workers have done.
struct ReplayCounts {
  /// By collective; each rank's call counts.
  std::map<std::string, int64_t> calls;
  /// Elements of the results of reductions among two ranks or more, each counted once.
  std::map<std::pair<DType, ReduceOp>, int64_t> reduced;
  /// As in Comparison.
  int64_t other_nans = 0;
  int64_t kernel_launches = 0;
  /// Collectives run to find or check an order.
  int64_t probes = 0;

  ReplayCounts& operator+=(const ReplayCounts& more);
};

/// What became of one job.
struct Replayed {
  enum class Status : uint8_t {
    compared,
    /// Its calls mismatch or deadlock, so it was not sent to the workers.
    stalls,
    /// The backend, a card or a given profile declines it.
    refused,
    /// No pairwise tree fits one of its reductions.
    unpredictable,
    too_large,
  };

  Status status;
  /// Why it was not compared.
  std::string reason;
  /// Holds only what this job needs.
  Profile profile;
  Comparison comparison;
  /// The workers' own, by rank.
  std::vector<RankLog> real;
  ReplayCounts counts;
};

constexpr std::string_view name(Replayed::Status status) {
  constexpr std::array<std::string_view, 5> names = {"compared", "stalls", "refused",
                                                     "unpredictable", "too-large"};
  return names[static_cast<size_t>(status)];
}

/// Runs jobs in the simulator and on the workers, and compares the two.
class Replayer {
 public:
  /// `backend` is the base profile of the real thing, which says what it refuses.
  Replayer(Workers& workers, Profile::Base backend, Prediction prediction);

  /// `body` is what the workers' program makes of `job`. Throws CannotRun as Workers does.
  Replayed replay(const Mesh& mesh, const std::string& job, const RankBody& body);

  /// With all that has been probed or learned so far.
  Profile profile() const;

 private:
  struct Simulated;

  Replayed predict_and_run(const Mesh& mesh, const std::string& job, const RankBody& body);

  Simulated simulate_logged(const Mesh& mesh, const Profile& profile, const RankBody& body) const;
  std::string find_refusal(const Simulated& run) const;
  /// Adds what the run's reductions need to `needed`; false if it had all of that.
  bool probe_for(const Simulated& run, Tuning& needed);
  const Wiring& wiring_of(const Group& group);
  const LearnedOrder& order_at(const ReductionSite& site);
  void fit_settings_to_workers();

  Workers& workers_;
  Profile::Base backend_;
  Prediction prediction_;
  LiveReduction live_;
  Tuning known_;
  /// Why no order fits a site.
  std::map<ReductionSite, std::string> unpredictable_;
  int64_t probes_ = 0;
};

}  // namespace rankcheck
