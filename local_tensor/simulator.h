#pragma once

#include <functional>

#include "local_tensor/matcher.h"
#include "local_tensor/rank.h"

namespace rankcheck {

/// An exception that ended a rank.
struct Thrown {
  int rank;
  std::string type;
  std::string message;
  /// Whether it was an `Unsupported`.
  bool refusal = false;
};

/// Describes the exception that is being handled.
Thrown describe_current_exception(int rank);

/// How a run of all ranks ended.
struct Outcome {
  /// By rank.
  std::vector<Thrown> thrown;
  /// Set if calls were left unmatched, which may be only the echo of an exception.
  std::optional<Stall> stall;
  std::vector<TraceEntry> trace;

  bool finished() const { return thrown.empty() && !stall; }
};

/// What becomes of the ranks that are left blocked when a run stops.
enum class Stranded {
  unwind,
  /// Their small calls return poison at once, and nothing more that they do counts. That is several
  /// times faster than an exception, but only for code that ends safely whatever it receives.
  run_out,
};

/// Runs `body` once for every rank of `mesh`, in this thread, and always in the same order: one
/// rank runs until it blocks, then the next. Ranks left blocked are unwound by an exception that
/// they must let pass, so a destructor that communicates must be `noexcept(false)`. Throws
/// OutOfMemory if any rank ran out of it.
Outcome simulate(const Mesh& mesh, const Profile& profile, const std::function<void(Rank&)>& body,
                 TraceDetail detail = TraceDetail::summary, Stranded stranded = Stranded::unwind);

}  // namespace rankcheck
