#pragma once

#include <atomic>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <cstddef>
#include <cstdint>
#include <string>

namespace rankcheck {

/// The bytes that the tensors of this process may hold together: by default what the machine, its
/// control group and `ulimit -v` leave free when first asked.
int64_t memory_budget_bytes();
void set_memory_budget_bytes(int64_t bytes);

/// `1.5 GiB`
std::string bytes_text(double bytes);

/// Reference-counted bytes. Allocation past the budget throws OutOfMemory, so that a case that is
/// too large ends in a message, not in the kernel's out-of-memory killer.
class alignas(16) Storage {
 public:
  static boost::intrusive_ptr<Storage> allocate(int64_t size_bytes);

  std::byte* data() { return reinterpret_cast<std::byte*>(this + 1); }
  bool shared() const { return references_.load(std::memory_order_acquire) > 1; }

 private:
  explicit Storage(int64_t size_bytes) : size_bytes_(size_bytes) {}
  void destroy();

  friend void intrusive_ptr_add_ref(Storage* storage) {
    storage->references_.fetch_add(1, std::memory_order_relaxed);
  }
  friend void intrusive_ptr_release(Storage* storage) {
    if (storage->references_.fetch_sub(1, std::memory_order_acq_rel) == 1) storage->destroy();
  }

  std::atomic<int64_t> references_ = 0;
  int64_t size_bytes_;
};

}  // namespace rankcheck
