#include "local_tensor/matcher.h"

#include "local_tensor/collectives.h"
#include "local_tensor/errors.h"
#include "local_tensor/reduction_order.h"

namespace rankcheck {
namespace {

std::vector<const Call*> calls_of(const std::vector<Request*>& seats) {
  std::vector<const Call*> calls;
  calls.reserve(seats.size());
  for (const Request* seat : seats) calls.push_back(seat != nullptr ? &seat->call : nullptr);
  return calls;
}

bool is_concatenation(const Tensor& whole, Calls calls) {
  if (whole.numel() != calls[0]->receive_count) return false;
  int64_t first = 0;
  return std::all_of(calls.begin(), calls.end(), [&](const Call* call) {
    const Tensor& part = call->input;
    return whole.view(std::exchange(first, first + part.numel()), part.shape()) == part;
  });
}

RankState state_of(const Request& request) { return {request.rank(), to_string(request.call)}; }

}  // namespace

void Matcher::post(Request& request) {
  const Call& call = request.call;
  if (reduces(call.collective)) {
    const std::string_view refusal = profile_.refusal(call.input.dtype(), call.reduction.op);
    if (!refusal.empty()) throw Unsupported(fmt::format("{}: {}", name(call.collective), refusal));
    if (const auto site = find_unlearned_site(profile_, request.group, call)) {
      throw Unsupported("the learned profile does not cover " + to_string(*site));
    }
  }
  call.collective == Collective::send_receive ? post_messages(request) : post_collective(request);
}

void Matcher::settle(Request& request) {
  if (--request.pending == 0) completed_.push_back(&request);
}

void Matcher::post_collective(Request& request) {
  const Group& group = request.group;
  std::vector<Meeting>& queue = meetings_[group];
  auto meeting = std::partition_point(queue.begin(), queue.end(), [&](const Meeting& open) {
    return open.seats[request.index] != nullptr;
  });
  if (meeting == queue.end())
    meeting = queue.insert(meeting, {std::vector<Request*>(group.size())});
  meeting->seats[request.index] = &request;
  request.pending = 1;
  // A full meeting that stays in the queue is a mismatch, and holds up those behind it.
  if (++meeting->arrived < group.size() || meeting != queue.begin()) return;
  const std::vector<const Call*> calls = calls_of(meeting->seats);
  if (find_disagreement(group, calls)) return;

  const Call& call = request.call;
  const bool gathers = call.collective == Collective::all_gather;
  const bool repeats = gathers && is_concatenation(last_gathered_, calls);
  if (gathers && !repeats) last_gathered_ = {};
  std::vector<Tensor> results = repeats ? std::vector(calls.size(), last_gathered_)
                                        : perform_collective(profile_, group, calls);
  if (gathers) last_gathered_ = results[0];
  TraceEntry entry{call.collective, group, call.input.dtype(), call.reduction, call.root, 0};
  if (detail_ == TraceDetail::data) entry.results = results;
  for (Request* seat : meeting->seats) {
    entry.count += seat->call.input.numel();
    if (detail_ == TraceDetail::data) entry.calls.push_back(seat->call);
    seat->results.push_back(std::move(results[seat->index]));
    settle(*seat);
  }
  trace_.push_back(std::move(entry));
  queue.erase(meeting);
}

void Matcher::post_messages(Request& request) {
  const Call& call = request.call;
  request.results.resize(call.receives.size());
  request.pending = static_cast<int>(call.sends.size() + call.receives.size()) + 1;
  for (size_t i = 0; i < call.sends.size(); ++i) {
    const ChannelKey key{request.group, request.index, call.sends[i].peer};
    channels_[key].sends.push_back({&request, i});
    deliver(key);
  }
  for (size_t i = 0; i < call.receives.size(); ++i) {
    const ChannelKey key{request.group, call.receives[i].peer, request.index};
    channels_[key].receives.push_back({&request, i});
    deliver(key);
  }
  settle(request);
}

void Matcher::deliver(const ChannelKey& key) {
  const auto found = channels_.find(key);
  Channel& channel = found->second;
  if (channel.sends.empty() || channel.receives.empty()) return;
  const auto [sender, send_index] = channel.sends.front();
  const auto [receiver, receive_index] = channel.receives.front();
  const Tensor& sent = sender->call.sends[send_index].tensor;
  const Receive& wanted = receiver->call.receives[receive_index];
  // A pair that stays at the front of its channel is a mismatch.
  if (sent.dtype() != wanted.dtype || sent.numel() != count_elements(wanted.shape)) return;

  receiver->results[receive_index] = sent.flatten();
  const Group pair = sender->rank() == receiver->rank()
                         ? Group(1, sender->rank())
                         : Group::of({sender->rank(), receiver->rank()});
  trace_.push_back({Collective::send_receive, pair, sent.dtype(), {}, 0, sent.numel()});
  channel.sends.pop_front();
  channel.receives.pop_front();
  if (channel.sends.empty() && channel.receives.empty()) channels_.erase(found);
  settle(*sender);
  settle(*receiver);
}

std::optional<Stall> Matcher::diagnose() const {
  std::optional<Stall> stall = find_mismatch();
  return stall ? stall : find_deadlock();
}

std::optional<Stall> Matcher::find_mismatch() const {
  for (const auto& [group, queue] : meetings_) {
    if (queue.empty()) continue;
    int odd_rank = 0;
    auto message = find_disagreement(group, calls_of(queue[0].seats), &odd_rank);
    if (!message) continue;
    std::vector<Request*> present = queue[0].seats;
    std::erase(present, nullptr);
    Stall stall{Stall::Kind::mismatch, present[0]->call.collective, std::move(*message), odd_rank};
    for (const Request* request : present) stall.states.push_back(state_of(*request));
    return stall;
  }
  for (const auto& [key, channel] : channels_) {
    if (channel.sends.empty() || channel.receives.empty()) continue;
    const auto [sender, send_index] = channel.sends.front();
    const auto [receiver, receive_index] = channel.receives.front();
    const Tensor& sent = sender->call.sends[send_index].tensor;
    const Receive& wanted = receiver->call.receives[receive_index];
    return Stall{Stall::Kind::mismatch,
                 Collective::send_receive,
                 fmt::format("rank {} sends {} {} to rank {}, which expects {} {}", sender->rank(),
                             sent.numel(), name(sent.dtype()), receiver->rank(),
                             count_elements(wanted.shape), name(wanted.dtype)),
                 receiver->rank(),
                 {state_of(*sender), state_of(*receiver)}};
  }
  return std::nullopt;
}

std::optional<Stall> Matcher::find_deadlock() const {
  struct Wait {
    const Request* request;
    std::string awaited;
  };
  std::map<int, Wait> waits;
  for (const auto& [group, queue] : meetings_) {
    if (queue.empty()) continue;
    std::vector<int> absent;
    for (int index = 0; index < group.size(); ++index) {
      if (queue[0].seats[index] == nullptr) absent.push_back(group[index]);
    }
    const std::string awaited = ranks_text(absent);
    for (const Request* seat : queue[0].seats) {
      if (seat != nullptr) waits.try_emplace(seat->rank(), Wait{seat, awaited});
    }
  }
  for (const auto& [key, channel] : channels_) {
    const auto& [group, sender, receiver] = key;
    const bool sending = !channel.sends.empty();
    const Request* request = (sending ? channel.sends : channel.receives).front().request;
    waits.try_emplace(request->rank(),
                      Wait{request, ranks_text({group[sending ? receiver : sender]})});
  }
  if (waits.empty()) return std::nullopt;

  const auto& [rank, first] = *waits.begin();
  const Collective collective = first.request->call.collective;
  Stall stall{
      Stall::Kind::deadlock, collective,
      fmt::format("rank {} waits forever in {} for {}", rank, name(collective), first.awaited),
      rank};
  for (int other = 0; other < world_size_; ++other) {
    const auto wait = waits.find(other);
    stall.states.push_back({other, wait == waits.end()
                                       ? "makes no further call"
                                       : fmt::format("waits for {}: {}", wait->second.awaited,
                                                     to_string(wait->second.request->call))});
  }
  return stall;
}

}  // namespace rankcheck
