#include "tests/exec/stand_in/library/fiber.h"

#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

// Only the first entry uses a ucontext: each switch of one costs a system call, and a warp switches at every shuffle.
namespace stand_in {
namespace {

// The sanitizers must be told of each change of stack. These two are inlined, as the thread sanitizer counts calls.
[[gnu::always_inline]] inline void depart([[maybe_unused]] Fiber::Side& from, [[maybe_unused]] const Fiber::Side& to) {
#ifdef __SANITIZE_ADDRESS__
  __asan_handle_no_return();  // the frames above the place to come back to are abandoned
  __sanitizer_start_switch_fiber(&from.sanitizer_state, to.stack, to.stack_bytes);
#endif
#ifdef __SANITIZE_THREAD__
  from.sanitizer_state = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(to.sanitizer_state, 0);
#endif
}

[[gnu::always_inline]] inline void arrive([[maybe_unused]] Fiber::Side& from, [[maybe_unused]] const Fiber::Side& to) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(to.sanitizer_state, &from.stack, &from.stack_bytes);
#endif
}

}  // namespace

Fiber::Fiber(std::size_t stack_bytes, std::function<void()> body)
    : body_(std::move(body)), inside_{.stack_bytes = stack_bytes} {}

Fiber::~Fiber() {  // NOLINT(modernize-use-equals-default): not under every sanitizer
#ifdef __SANITIZE_THREAD__
  if (stack_) __tsan_destroy_fiber(inside_.sanitizer_state);
#endif
}

void Fiber::start() {
  static thread_local Fiber* starting;
  starting = this;
  stack_ = std::make_unique_for_overwrite<char[]>(inside_.stack_bytes);
  inside_.stack = stack_.get();
#ifdef __SANITIZE_THREAD__
  inside_.sanitizer_state = __tsan_create_fiber(0);
#endif
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack_.get(), .ss_flags = 0, .ss_size = inside_.stack_bytes};
  context.uc_link = nullptr;
  const auto enter = [] {
    arrive(starting->outside_, starting->inside_);
    starting->body_();
  };
  makecontext(&context, enter, 0);
  depart(outside_, inside_);
  setcontext(&context);
}

void Fiber::resume() {
  if (_setjmp(outside_.place) != 0) return arrive(inside_, outside_);
  if (!stack_) start();
  depart(outside_, inside_);
  _longjmp(inside_.place, 1);
}

void Fiber::yield() {
  if (_setjmp(inside_.place) != 0) return arrive(outside_, inside_);
  depart(inside_, outside_);
  _longjmp(outside_.place, 1);
}

}  // namespace stand_in
