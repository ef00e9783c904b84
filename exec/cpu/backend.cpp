#include "exec/backend.h"

#include <atomic>
#include <cstring>
#include <deque>
#include <new>

#include "exec/cpu/box_copy.h"
#include "exec/cpu/communicator.h"
#include "exec/cpu/machine.h"
#include "exec/cpu/streams.h"
#include "exec/kernels/host_kernels.h"
#include "exec/runtime/host_memory.h"
#include "model/base/error.h"

namespace cpu = meshwright::cpu;

struct MwStream : cpu::Stream {
  using Stream::Stream;
};

struct MwEvent : cpu::Signal {};

struct MwTask {
  std::function<void()> work;
  const float* condition;
};

struct MwCommunicator : cpu::Communicator {
  using Communicator::Communicator;
  cpu::Signal turns;
};

struct MwContext {
  explicit MwContext(const MwContextOptions& options) : local_ranks(options.local_ranks), transport(options) {}

  int local_ranks;
  std::deque<cpu::Pages> memory;
  cpu::Transport transport;
  cpu::Scheduler scheduler;
  std::deque<MwCommunicator> communicators;
  std::deque<MwEvent> events;
  std::deque<MwTask> tasks;
  std::atomic<std::int64_t> received_bytes = 0;
  std::deque<MwStream> streams;  // last, so that their threads end before what they use
};

namespace meshwright::cpu {
namespace {

thread_local std::string last_failure;

// No exception may cross the C interface.
template <typename Body>
MwStatus guarded(const Body& body) {
  try {
    body();
    return MW_OK;
  } catch (const std::bad_alloc&) {
    last_failure = "out of memory";
    return MW_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    last_failure = error.what();
    return MW_ERROR;
  }
}

MwStatus device_count(std::int32_t* count) {
  *count = 1;
  return MW_OK;
}

MwStatus device_properties(std::int32_t, MwDeviceProperties* properties) {
  return guarded([&] { *properties = machine_properties(); });
}

MwStatus device_status(std::int32_t, MwDeviceStatus* status) {
  return guarded([&] {
    const auto free_bytes = free_host_bytes();
    if (!free_bytes) throw RunError("/proc/meminfo does not say how much memory is available");
    status->free_bytes = *free_bytes;
  });
}

MwStatus open_context(const MwContextOptions* options, MwContext** context) {
  return guarded([&] { *context = new MwContext(*options); });
}

MwStatus close_context(MwContext* context) {
  return guarded([&] { delete context; });
}

MwStatus poll_errors(MwContext* context) {
  return guarded([&] {
    if (const auto failure = context->scheduler.failure()) throw RunError(*failure);
  });
}

void abort_context(MwContext* context) {
  context->scheduler.fail("aborted");
  context->transport.abort();
}

MwStatus allocate(MwContext* context, MwSpace, std::int64_t bytes, void** memory) {
  return guarded([&] { *memory = context->memory.emplace_back(bytes).data(); });
}

MwStatus release(MwContext* context) {
  context->tasks.clear();
  context->memory.clear();
  return MW_OK;
}

MwStatus copy_bytes(MwContext*, void* to, const void* from, std::int64_t bytes) {
  std::memcpy(to, from, bytes);
  return MW_OK;
}

MwStatus create_stream(MwContext* context, MwStream** stream) {
  return guarded([&] { *stream = &context->streams.emplace_back(context->scheduler); });
}

MwStatus create_event(MwContext* context, MwEvent** event) {
  return guarded([&] { *event = &context->events.emplace_back(); });
}

MwStatus record(MwContext* context, MwEvent* event, MwStream* stream) {
  ++event->issued;
  return guarded([&] { stream->enqueue([=] { context->scheduler.raise(*event); }); });
}

MwStatus stream_wait(MwContext* context, MwStream* stream, MwEvent* event) {
  return guarded([&] { stream->enqueue([=, count = event->issued] { context->scheduler.await(*event, count); }); });
}

MwStatus event_wait(MwContext* context, MwEvent* event, std::int64_t timeout_ns) {
  const Clock::time_point deadline = Clock::now() + std::chrono::nanoseconds(timeout_ns);
  return context->scheduler.await(*event, event->issued, deadline) ? MW_OK : MW_PENDING;
}

MwStatus elapsed(MwContext*, MwEvent* from, MwEvent* to, std::int64_t* nanoseconds) {
  *nanoseconds = std::chrono::nanoseconds(to->time - from->time).count();
  return MW_OK;
}

MwStatus prepare_copy(MwContext* context, const MwCopy* copy, MwTask** task) {
  return guarded([&] {
    *task = &context->tasks.emplace_back(MwTask{[boxes = BoxCopy(*copy)] { boxes.run(); }, copy->condition});
  });
}

MwStatus prepare_kernel(MwContext* context, const MwKernel* kernel, MwTask** task) {
  return guarded([&] {
    *task = &context->tasks.emplace_back(
        MwTask{meshwright::prepare_host_kernel(*kernel, context->local_ranks), kernel->condition});
  });
}

MwStatus launch(MwContext*, MwTask* task, MwStream* stream) {
  return guarded([&] {
    stream->enqueue([task] {
      if (task->condition == nullptr || *task->condition != 0) task->work();
    });
  });
}

MwStatus delay(MwContext*, std::int64_t nanoseconds, MwStream* stream) {
  return guarded([&] { stream->enqueue_delay(std::chrono::nanoseconds(nanoseconds)); });
}

MwStatus host_call(MwContext*, void (*function)(void*), void* argument, MwStream* stream) {
  return guarded([&] { stream->enqueue([=] { function(argument); }); });
}

MwStatus create_communicator(MwContext* context, const MwMeeting* meeting, MwCommunicator** communicator) {
  return guarded([&] { *communicator = &context->communicators.emplace_back(context->transport, *meeting); });
}

template <typename Work>
void enqueue_in_turn(MwContext* context, MwCommunicator* communicator, MwStream* stream, Work work) {
  stream->enqueue([=, work = std::move(work), turn = communicator->turns.issued++] {
    if (!context->scheduler.await(communicator->turns, turn)) return;
    context->received_bytes += work();
    context->scheduler.raise(communicator->turns);
  });
}

MwStatus collective(MwContext* context, MwCommunicator* communicator, const MwCollective* op, MwStream* stream) {
  return guarded([&] {
    enqueue_in_turn(context, communicator, stream, [communicator, copy = *op] { return communicator->run(copy); });
  });
}

MwStatus exchange(MwContext* context, MwCommunicator* communicator, const MwExchange* op, MwStream* stream) {
  return guarded([&] {
    enqueue_in_turn(context, communicator, stream,
                    [communicator, sends = std::vector(op->sends, op->sends + op->send_count),
                     receives = std::vector(op->receives, op->receives + op->receive_count)] {
                      return communicator->exchange(sends, receives);
                    });
  });
}

constexpr MwBackend kBackend = {
    .version = MW_BACKEND_VERSION,
    .size = sizeof(MwBackend),
    .name = "cpu",
    .device_type = "cpu",
    .last_error = [] { return last_failure.c_str(); },
    .device_count = device_count,
    .device_properties = device_properties,
    .device_status = device_status,
    .has_kernel = [](const char* name, MwSpace) -> std::int32_t { return has_kernel(name) ? 1 : 0; },
    .open = open_context,
    .close = close_context,
    .poll_errors = poll_errors,
    .abort = abort_context,
    .allocate = allocate,
    .upload = copy_bytes,
    .download = copy_bytes,
    .create_stream = create_stream,
    .create_event = create_event,
    .record = record,
    .stream_wait = stream_wait,
    .event_wait = event_wait,
    .elapsed = elapsed,
    .prepare_copy = prepare_copy,
    .prepare_kernel = prepare_kernel,
    .launch = launch,
    .delay = delay,
    .host_call = host_call,
    .create_communicator = create_communicator,
    .collective = collective,
    .exchange = exchange,
    .received_bytes = [](MwContext* context) -> std::int64_t { return context->received_bytes; },
    .release = release,
};

}  // namespace
}  // namespace meshwright::cpu

const MwBackend* meshwright_backend(std::uint32_t version) {
  return version == MW_BACKEND_VERSION ? &cpu::kBackend : nullptr;
}
