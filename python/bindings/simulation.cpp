#include <unordered_set>

#include "local_tensor/collectives.h"
#include "local_tensor/communicator.h"
#include "properties/judge/outcome.h"
#include "python/bindings/module.h"
#include "python/bindings/trace_cases.h"
#include "reports/case_json.h"
#include "reports/finding_json.h"
#include "reports/profile_json.h"

namespace rankcheck::python {
namespace {

using RequestHandle = std::shared_ptr<Request>;
/// Rank, type, message and whether it is a refusal.
using PythonThrown = std::tuple<int, std::string, std::string, bool>;
/// By rank: the site of a wait that is no call, and what the rank is doing.
using Waits = std::map<int, std::pair<std::string, std::string>>;

/// The communication of one run whose ranks Python schedules.
class ThreadedRun {
 public:
  ThreadedRun(int world_size, Profile profile, bool keep_cases)
      : world_size_(Mesh{world_size}.world_size()),
        profile_(std::move(profile)),
        keep_cases_(keep_cases),
        matcher_(world_size, profile_, TraceDetail::data),
        done_(world_size) {}

  RequestHandle post(const Group& group, int index, Call call) {
    if (index < 0 || index >= group.size()) throw BadInput("the caller is not in the group");
    validate_call(call, group.size());
    auto request = std::make_shared<Request>(Request{group, index, std::move(call)});
    // The matcher points at a request even if the collective that it completes then throws.
    open_.emplace(request.get(), request);
    try {
      matcher_.post(*request);
    } catch (const Unsupported&) {
      differs_from_ideal_ |= profile_ != Profile::ideal();
      throw;
    }
    for (Request* done : matcher_.completed()) {
      done->call = {};
      done_[checked(done->rank())].push_back(std::move(open_.extract(done).mapped()));
    }
    matcher_.completed().clear();
    for (const TraceEntry& entry : std::exchange(matcher_.trace(), {})) take_in(entry);
    return request;
  }

  std::vector<RequestHandle> take_done(int rank) { return std::exchange(done_[checked(rank)], {}); }

  nb::object judge(const std::vector<PythonThrown>& thrown, const Waits& waits) const {
    Outcome outcome{.stall = matcher_.diagnose()};
    for (const auto& [rank, type, message, refusal] : thrown) {
      outcome.thrown.push_back({checked(rank), type, message, refusal});
    }
    const bool only_waits = !outcome.stall && !waits.empty();
    if (only_waits) {
      const auto& [rank, wait] = *waits.begin();
      outcome.stall = {
          Stall::Kind::deadlock, {}, fmt::format("rank {} {}", rank, wait.second), rank};
      for (int other = 0; other < world_size_; ++other) {
        outcome.stall->states.push_back({other, "makes no further call"});
      }
    }
    if (outcome.stall && outcome.stall->kind == Stall::Kind::deadlock) {
      for (const auto& [rank, wait] : waits)
        outcome.stall->states[checked(rank)].text = wait.second;
    }
    std::optional<Finding> finding = judge_outcome(outcome, world_size_);
    if (!finding) return nb::none();
    if (only_waits && thrown.empty()) finding->site = waits.begin()->second.first;
    return to_python(finding_json(*finding));
  }

  bool differs_from_ideal() const { return differs_from_ideal_; }
  const std::vector<std::string>& cases() const { return cases_; }

 private:
  int checked(int rank) const {
    if (rank < 0 || rank >= world_size_) throw BadInput("there is no rank {}", rank);
    return rank;
  }

  void take_in(const TraceEntry& entry) {
    if (!differs_from_ideal_ && reduces(entry.collective) && profile_ != Profile::ideal()) {
      std::vector<const Call*> calls;
      calls.reserve(entry.calls.size());
      for (const Call& call : entry.calls) calls.push_back(&call);
      differs_from_ideal_ =
          perform_collective(Profile::ideal(), entry.group, calls) != entry.results;
    }
    if (!keep_cases_) return;
    std::string line = json_text(case_json(case_of(entry, profile_)));
    if (seen_cases_.insert(line).second) cases_.push_back(std::move(line));
  }

  int world_size_;
  Profile profile_;
  bool keep_cases_;
  Matcher matcher_;
  std::unordered_map<const Request*, RequestHandle> open_;
  /// By rank.
  std::vector<std::vector<RequestHandle>> done_;
  bool differs_from_ideal_ = false;
  std::vector<std::string> cases_;
  std::unordered_set<std::string> seen_cases_;
};

RequestHandle post_collective(ThreadedRun& run, const Group& group, int index, std::string origin,
                              std::string_view collective, const Tensor& input,
                              int64_t receive_count, std::string_view op, double scalar, int root,
                              std::vector<int64_t> send_splits,
                              std::vector<int64_t> receive_splits) {
  return run.post(
      group, index,
      {.collective = static_cast<Collective>(find_name("collective", collective, collective_names)),
       .input = input.flatten(),
       .receive_count = receive_count,
       .reduction = {parse_reduce_op(op), scalar},
       .root = root,
       .send_splits = std::move(send_splits),
       .receive_splits = std::move(receive_splits),
       .origin = std::move(origin)});
}

RequestHandle post_send(ThreadedRun& run, const Group& group, int index, std::string origin,
                        int peer, const Tensor& tensor) {
  return run.post(group, index,
                  {.collective = Collective::send_receive,
                   .sends = {{peer, tensor}},
                   .origin = std::move(origin)});
}

RequestHandle post_receive(ThreadedRun& run, const Group& group, int index, std::string origin,
                           int peer, std::string_view dtype, int64_t count) {
  return run.post(group, index,
                  {.collective = Collective::send_receive,
                   .receives = {{peer, parse_dtype(dtype), {count}}},
                   .origin = std::move(origin)});
}

}  // namespace

void bind_simulation(nb::module_& module) {
  nb::class_<Profile>(module, "Profile")
      .def(nb::new_([](nb::handle profile) {
             const Json json = from_python(profile);
             return read_profile(Field(json));
           }),
           "profile"_a)
      .def_prop_ro("base", [](const Profile& profile) { return name(profile.base); });
  nb::class_<Group>(module, "Group")
      .def(nb::new_([](std::vector<int> ranks, int tag) {
             return Group::of(std::move(ranks)).tagged(tag);
           }),
           "ranks"_a, "tag"_a);
  nb::class_<Request>(module, "Request")
      .def_prop_ro("done", &Request::done)
      .def("take_result", [](Request& request) {
        if (!request.done() || request.results.empty()) throw BadInput("the call has no result");
        return std::exchange(request.results, {})[0];
      });
  nb::class_<ThreadedRun>(module, "Simulation")
      .def(nb::init<int, Profile, bool>(), "world_size"_a, "profile"_a, "keep_cases"_a)
      .def("post", &post_collective, "group"_a, "index"_a, "origin"_a, "collective"_a, "input"_a,
           "receive_count"_a, "op"_a = "sum", "scalar"_a = 1.0, "root"_a = 0,
           "send_splits"_a = nb::tuple(), "receive_splits"_a = nb::tuple())
      .def("send", &post_send, "group"_a, "index"_a, "origin"_a, "peer"_a, "tensor"_a)
      .def("receive", &post_receive, "group"_a, "index"_a, "origin"_a, "peer"_a, "dtype"_a,
           "count"_a)
      .def("take_done", &ThreadedRun::take_done, "rank"_a)
      .def("judge", &ThreadedRun::judge, "thrown"_a, "waits"_a)
      .def_prop_ro("differs_from_ideal", &ThreadedRun::differs_from_ideal)
      .def_prop_ro("cases", &ThreadedRun::cases);
}

}  // namespace rankcheck::python
