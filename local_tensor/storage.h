#pragma once

#include <ext/atomicity.h>

#include <any>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <cstddef>
#include <cstdint>

namespace rankcheck {

/// Reference-counted bytes. Allocation past the budget throws OutOfMemory, so that a case that is
/// too large ends in a message, not in the kernel's out-of-memory killer.
class alignas(16) Storage {
 public:
  static boost::intrusive_ptr<Storage> allocate(int64_t size_bytes);

  std::byte* data() { return reinterpret_cast<std::byte*>(this + 1); }
  bool shared() const { return __atomic_load_n(&references_, __ATOMIC_ACQUIRE) > 1; }

  /// What has been computed from these bytes; it ends with them. See `Tensor::derive`.
  std::any derived;

 private:
  explicit Storage(int64_t size_bytes) : size_bytes_(size_bytes) {}
  void destroy();

  // Like shared_ptr's, these counts are atomic only once the process has a second thread.
  friend void intrusive_ptr_add_ref(Storage* storage) {
    __gnu_cxx::__atomic_add_dispatch(&storage->references_, 1);
  }
  friend void intrusive_ptr_release(Storage* storage) {
    if (__gnu_cxx::__exchange_and_add_dispatch(&storage->references_, -1) == 1) storage->destroy();
  }

  int references_ = 0;
  int64_t size_bytes_;
};

}  // namespace rankcheck
