#pragma once

#include <csetjmp>
#include <functional>
#include <memory>

namespace stand_in {

/// A function with a stack of its own, which can stop halfway and be resumed. It never returns or throws.
class Fiber {
 public:
  Fiber(std::size_t stack_bytes, std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  void resume();
  /// From inside the body: back to whoever resumed it.
  void yield();

 private:
  void start();

  std::size_t stack_bytes_;
  std::unique_ptr<char[]> stack_;
  std::function<void()> body_;
  std::jmp_buf inside_, outside_;
};

}  // namespace stand_in
