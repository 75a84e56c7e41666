#pragma once

// What the coordinator and its workers say to each other. Both are the same program, so values
// travel as they lie in memory.

#include <cstring>

#include "harness/replay/rank_log.h"
#include "local_tensor/backend.h"
#include "local_tensor/errors.h"

namespace rankcheck {

/// The first byte of a message, and what follows it.
enum class MessageKind : uint8_t {
  // To a worker. Its first `done`, with a BackendInfo, is unasked.
  connect,  ///< Group; answered by an empty `done`.
  run,      ///< Mesh sizes, job, whether it may throw; `done` has the RankLog and kernel launches.
  reduce,   ///< Group, collective, reduction, root, term, count to receive; `done` has the result.
  disconnect,  ///< Answered by an empty `done`.
  value,       ///< The answer to `get`.
  ping,        ///< Answered by `activity`, even while the worker is busy.
  // From a worker.
  done,
  failed,    ///< Why.
  set,       ///< Key and value.
  get,       ///< Key.
  activity,  ///< What the worker waits in, or nothing if it is computing.
};

/// Writes values to a message or reads them from it, so that each type lists its fields once.
template <bool Reading>
class Archive {
 public:
  explicit Archive(std::string bytes = {}) : bytes_(std::move(bytes)) {}

  template <class... Values>
  Archive& operator()(Values&&... values) {
    (transfer(const_cast<std::remove_cvref_t<Values>&>(values)), ...);
    return *this;
  }

  template <class Value>
  Value read() {
    Value value{};
    transfer(value);
    return value;
  }

  std::string take() { return std::move(bytes_); }

 private:
  void copy(void* data, size_t size) {
    if constexpr (Reading) {
      if (size > bytes_.size() - position_) throw CannotRun("a worker's message was cut short");
      std::memcpy(data, bytes_.data() + position_, size);
      position_ += size;
    } else {
      bytes_.append(static_cast<const char*>(data), size);
    }
  }

  template <class Value>
  void transfer(Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      copy(&value, sizeof value);
    } else {
      size_t size = value.size();
      transfer(size);
      if constexpr (Reading) value.resize(size);
      if constexpr (std::is_same_v<Value, std::string>) {
        copy(value.data(), size);
      } else {
        for (auto& item : value) transfer(item);
      }
    }
  }

  void transfer(Tensor& tensor) {
    DType dtype = tensor.dtype();
    Shape shape = tensor.shape();
    (*this)(dtype, shape);
    if constexpr (Reading) tensor = Tensor::uninitialized(dtype, shape);
    copy(const_cast<std::byte*>(tensor.data()), tensor.size_bytes());
  }

  void transfer(Group& group) {
    std::vector<int> ranks = group.ranks();
    int tag = group.tag();
    (*this)(ranks, tag);
    if constexpr (Reading) group = Group::of(std::move(ranks)).tagged(tag);
  }

  void transfer(BackendInfo& info) {
    std::vector<std::array<std::string, 2>> facts;
    for (const auto& [key, value] : info.facts) facts.push_back({key, value});
    (*this)(facts, info.gpu_id, info.nccl_version, info.limitations);
    for (const auto& [key, value] : facts) info.facts.emplace(key, value);
  }

  void transfer(RankLog& log) {
    std::string thrown = log.thrown.value_or("");
    bool threw = log.thrown.has_value();
    (*this)(log.steps, log.outputs, threw, thrown);
    if (Reading && threw) log.thrown = thrown;
  }

  void transfer(std::array<std::string, 2>& pair) { (*this)(pair[0], pair[1]); }
  void transfer(LoggedStep& step) { (*this)(step.name, step.input_hash, step.results); }
  void transfer(Limitation& limit) { (*this)(limit.work, limit.dtype, limit.reason); }

  std::string bytes_;
  size_t position_ = 0;
};

using MessageReader = Archive<true>;

template <class... Values>
std::string make_message(MessageKind kind, const Values&... values) {
  return Archive<false>()(kind, values...).take();
}

}  // namespace rankcheck
