#pragma once

// One process's end of a real backend.

#include <chrono>
#include <map>
#include <memory>

#include "local_tensor/communicator.h"
#include "local_tensor/kernels.h"
#include "local_tensor/tuning.h"

namespace rankcheck {

/// Where the members of a group leave each other their addresses.
class Store {
 public:
  virtual ~Store() = default;
  virtual void set(const std::string& key, const std::string& value) = 0;
  /// Waits until the key is set.
  virtual std::string get(const std::string& key) = 0;
};

inline constexpr std::string_view loopback_interface = "lo";

struct BackendOptions {
  /// The deadline of every wait.
  std::chrono::milliseconds timeout = std::chrono::seconds(60);
  /// The only network interface to listen on.
  std::string interface = std::string(loopback_interface);
  std::string nccl_library = "libnccl.so.2";
  /// The algorithm, protocol and channels that NCCL must use; without them it chooses.
  std::optional<NcclSettings> pins = NcclSettings();
};

struct BackendSetup {
  BackendOptions options;
  int rank;
  /// The position among the ranks on this machine, which picks a GPU.
  int local_rank;
  Store* store;
};

/// Something that this card or library cannot do with one dtype.
struct Limitation {
  enum class Work : uint8_t { reduce, premultiply_alone, quantize };

  Work work;
  DType dtype;
  std::string reason;
};

/// The reason among `limitations` why `work` cannot be done, or nothing.
std::string_view find_limitation(std::span<const Limitation> limitations, Limitation::Work work,
                                 DType dtype);
std::string_view find_limitation(std::span<const Limitation> limitations, const Call& call,
                                 int group_size);

struct BackendInfo {
  /// For reports and recordings: versions, and the name of the GPU.
  std::map<std::string, std::string> facts;
  /// Identifies the physical GPU; empty where there is none.
  std::string gpu_id;
  int nccl_version = 0;
  std::vector<Limitation> limitations;
};

/// Throws CannotRun where it fails or a deadline passes, and is of no use afterwards. A call need
/// not wait for members that it takes nothing from.
class Backend : public Transport {
 public:
  /// Sets up `group`, once; all its members must call this. A collective does so itself, but
  /// messages cannot, since they involve only some of the members.
  virtual void connect(const Group& group, int index) = 0;

  /// Releases every group. All ranks must do so, and forget the groups' keys in the Store.
  virtual void disconnect() = 0;

  virtual Kernels& kernels() = 0;
  virtual int64_t kernel_launches() const { return 0; }
  virtual BackendInfo info() const = 0;
};

/// A name for `group` in a Store. It starts with `group_key_prefix`.
std::string store_key(const Group& group);
inline constexpr std::string_view group_key_prefix = "group ";

}  // namespace rankcheck
