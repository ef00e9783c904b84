#pragma once

#include <csetjmp>
#include <functional>
#include <memory>

namespace stand_in {

/// A function with a stack of its own, which can stop halfway and be resumed. It never returns or throws.
class Fiber {
 public:
  /// The fiber itself, or whoever resumed it.
  struct Side {
    std::jmp_buf place{};
    const void* stack = nullptr;
    std::size_t stack_bytes = 0;
    void* sanitizer_state = nullptr;
  };

  Fiber(std::size_t stack_bytes, std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  void resume();
  /// From inside the body: back to whoever resumed it.
  void yield();

 private:
  void start();

  std::unique_ptr<char[]> stack_;
  std::function<void()> body_;
  Side inside_, outside_;
};

}  // namespace stand_in
