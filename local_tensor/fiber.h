#pragma once

#include <boost/context/fiber.hpp>
#include <functional>

namespace rankcheck {

inline constexpr size_t fiber_stack_bytes = size_t{256} << 10;

/// A function that runs on its own guarded stack and can pause. It must have returned before the
/// Fiber is destroyed, and must not throw.
class Fiber {
 public:
  Fiber() = default;
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Takes a stack and runs `body` until it pauses or returns. Throws OutOfMemory without a stack.
  void start(std::function<void()> body);
  /// From outside: runs the body on, until it pauses or returns.
  void resume();
  /// From inside: returns to whoever resumed.
  void pause();

  bool paused() const { return static_cast<bool>(inner_); }

 private:
  /// The C++ runtime's per-thread record of the exceptions being thrown and handled. Each fiber
  /// needs its own, or one that pauses inside `catch` would rethrow another's exception.
  struct ExceptionState {
    void* caught = nullptr;
    unsigned int uncaught = 0;
  };

  /// Where a stack lies, which AddressSanitizer must be told at each switch.
  struct StackExtent {
    const void* bottom = nullptr;
    size_t size = 0;
  };

  void swap_exception_state();

  std::function<void()> body_;
  boost::context::fiber inner_;
  boost::context::fiber outer_;
  ExceptionState exceptions_;
  StackExtent inner_stack_;
  StackExtent outer_stack_;
};

}  // namespace rankcheck
