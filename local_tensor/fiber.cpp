#include "local_tensor/fiber.h"

#include <cxxabi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <vector>

#include "local_tensor/errors.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define RANKCHECK_ASAN
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(RANKCHECK_ASAN)
#include <sanitizer/asan_interface.h>
#define RANKCHECK_UNDER_ASAN(call) call
#else
#define RANKCHECK_UNDER_ASAN(call)
#endif

namespace rankcheck {
namespace {

/// With room to stagger the tops of the stacks.
constexpr size_t mapped_stack_bytes = fiber_stack_bytes + 4096;

/// Mapping a stack and its guard costs more than a small case, so stacks are kept for reuse.
class StackPool {
 public:
  StackPool() = default;
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;
  ~StackPool() {
    for (char* bottom : free_) munmap(bottom - guard_bytes, guard_bytes + mapped_stack_bytes);
  }

  char* take() {
    if (free_.empty()) return map_stack();
    char* bottom = free_.back();
    free_.pop_back();
    RANKCHECK_UNDER_ASAN(__asan_unpoison_memory_region(bottom, mapped_stack_bytes));
    return bottom;
  }

  void give_back(char* bottom) { free_.push_back(bottom); }

 private:
  static constexpr size_t guard_bytes = size_t{64} << 10;

  static char* map_stack() {
    void* memory = mmap(nullptr, guard_bytes + mapped_stack_bytes, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory != MAP_FAILED) {
      char* bottom = static_cast<char*>(memory) + guard_bytes;
      if (mprotect(bottom, mapped_stack_bytes, PROT_READ | PROT_WRITE) == 0) return bottom;
      munmap(memory, guard_bytes + mapped_stack_bytes);
    }
    throw OutOfMemory("no memory for another rank's stack; see `ulimit -v` and vm.max_map_count");
  }

  std::vector<char*> free_;
};

thread_local StackPool stack_pool;

/// Hands Boost a stack that was already taken, and returns it to the pool afterwards.
struct PooledStack {
  char* bottom;

  boost::context::stack_context allocate() const {
    boost::context::stack_context context;
    // Stacks that all began on a page boundary would compete for the same few cache sets.
    context.size = mapped_stack_bytes - reinterpret_cast<uintptr_t>(bottom) / (64 << 10) % 16 * 256;
    context.sp = bottom + context.size;
    return context;
  }
  void deallocate(boost::context::stack_context& /*context*/) const {
    stack_pool.give_back(bottom);
  }
};

}  // namespace

Fiber::~Fiber() { invariant(!paused(), "a fiber ends before it is destroyed"); }

void Fiber::start(std::function<void()> body) {
  body_ = std::move(body);
  char* bottom = stack_pool.take();
  inner_stack_ = {bottom, mapped_stack_bytes};
  inner_ = {std::allocator_arg, PooledStack{bottom}, [this](boost::context::fiber&& outer) {
              RANKCHECK_UNDER_ASAN(__sanitizer_finish_switch_fiber(nullptr, &outer_stack_.bottom,
                                                                   &outer_stack_.size));
              outer_ = std::move(outer);
              body_();
              return std::move(outer_);
            }};
  resume();
}

void Fiber::resume() {
  [[maybe_unused]] void* fake_stack = nullptr;
  swap_exception_state();
  RANKCHECK_UNDER_ASAN(
      __sanitizer_start_switch_fiber(&fake_stack, inner_stack_.bottom, inner_stack_.size));
  inner_ = std::move(inner_).resume();
  if (!inner_) {
    // The body's last frames are Boost's, so its farewell to the sanitizer is said from here.
    RANKCHECK_UNDER_ASAN(
        __sanitizer_start_switch_fiber(nullptr, outer_stack_.bottom, outer_stack_.size));
  }
  RANKCHECK_UNDER_ASAN(__sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr));
  swap_exception_state();
}

void Fiber::pause() {
  [[maybe_unused]] void* fake_stack = nullptr;
  RANKCHECK_UNDER_ASAN(
      __sanitizer_start_switch_fiber(&fake_stack, outer_stack_.bottom, outer_stack_.size));
  outer_ = std::move(outer_).resume();
  RANKCHECK_UNDER_ASAN(
      __sanitizer_finish_switch_fiber(fake_stack, &outer_stack_.bottom, &outer_stack_.size));
}

void Fiber::swap_exception_state() {
  std::swap(exceptions_, *reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals()));
}

}  // namespace rankcheck
