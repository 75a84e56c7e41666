#pragma once

#include <deque>
#include <map>
#include <optional>

#include "local_tensor/call.h"
#include "local_tensor/group.h"
#include "local_tensor/profile.h"

namespace rankcheck {

/// A posted call. Whoever posts it keeps it in place until it is done or the Matcher is gone.
struct Request {
  Group group;
  /// The caller's position in the group.
  int index = 0;
  Call call;
  Results results;
  /// The meeting, or the messages, still outstanding.
  int pending = 0;

  int rank() const { return group[index]; }
  bool done() const { return pending == 0; }
};

/// One completed collective, or one delivered message.
struct TraceEntry {
  Collective collective;
  /// For a message, its sender and then its receiver.
  Group group;
  DType dtype;
  Reduction reduction;
  int root;
  /// The elements that all members sent together.
  int64_t count;
  /// Only under `TraceDetail::data`, and not for messages: each member's call and result.
  std::vector<Call> calls;
  std::vector<Tensor> results;
};

enum class TraceDetail { summary, data };

/// What one rank was doing when the run stopped.
struct RankState {
  int rank;
  std::string text;
};

/// Why no rank can go on.
struct Stall {
  enum class Kind { mismatch, deadlock };

  Kind kind;
  Collective collective;
  std::string message;
  /// The rank that the message is about.
  int rank;
  std::vector<RankState> states;
};

/// Matches the calls of all ranks and performs each collective when its last member arrives. It
/// never blocks, and knows nothing of how ranks run. Calls on one group match in the order that
/// each member posts them.
class Matcher {
 public:
  Matcher(int world_size, Profile profile, TraceDetail detail = TraceDetail::summary)
      : world_size_(world_size), profile_(std::move(profile)), detail_(detail) {}

  /// Takes a call that `validate_call` accepts. Throws Unsupported for a reduction that the profile
  /// refuses. A call that meets a disagreeing one never completes.
  void post(Request& request);

  /// The requests that were completed since the caller last cleared this list, oldest first.
  std::vector<Request*>& completed() { return completed_; }

  /// To be asked when no rank can run: the first mismatch, else who waits for whom, else nothing.
  /// A call that was posted and never matched counts, even if nobody waits for it.
  std::optional<Stall> diagnose() const;

  std::vector<TraceEntry>& trace() { return trace_; }

 private:
  /// The members' requests for one collective, by position.
  struct Meeting {
    std::vector<Request*> seats;
    int arrived = 0;
  };

  /// One send or receive of a request.
  struct Endpoint {
    Request* request;
    size_t message;
  };

  /// What waits between one sender and one receiver.
  struct Channel {
    std::deque<Endpoint> sends;
    std::deque<Endpoint> receives;
  };

  using ChannelKey = std::tuple<Group, int, int>;

  void post_collective(Request& request);
  void post_messages(Request& request);
  void deliver(const ChannelKey& key);
  void settle(Request& request);
  std::optional<Stall> find_mismatch() const;
  std::optional<Stall> find_deadlock() const;

  int world_size_;
  Profile profile_;
  TraceDetail detail_;
  std::map<Group, std::vector<Meeting>> meetings_;
  std::map<ChannelKey, Channel> channels_;
  std::vector<Request*> completed_;
  std::vector<TraceEntry> trace_;
  /// Groups that are replicas of each other gather the same bytes, and share this result.
  Tensor last_gathered_;
};

}  // namespace rankcheck
