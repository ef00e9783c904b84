#include "tests/exec/stand_in/library/fiber.h"

#include <ucontext.h>

// Only the first entry uses a ucontext: each switch of one costs a system call, and a warp switches at every shuffle.
namespace stand_in {

Fiber::Fiber(std::size_t stack_bytes, std::function<void()> body) : stack_bytes_(stack_bytes), body_(std::move(body)) {}

void Fiber::start() {
  static thread_local Fiber* starting;
  starting = this;
  stack_ = std::make_unique_for_overwrite<char[]>(stack_bytes_);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack_.get(), .ss_flags = 0, .ss_size = stack_bytes_};
  context.uc_link = nullptr;
  makecontext(
      &context, [] { starting->body_(); }, 0);
  setcontext(&context);
}

void Fiber::resume() {
  if (_setjmp(outside_) != 0) return;
  if (!stack_) start();
  _longjmp(inside_, 1);
}

void Fiber::yield() {
  if (_setjmp(inside_) == 0) _longjmp(outside_, 1);
}

}  // namespace stand_in
