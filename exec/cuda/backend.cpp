#include "exec/backend.h"

#include <cmath>
#include <deque>

#include "exec/cpu/box_copy.h"
#include "exec/cuda/communicator.h"
#include "exec/cuda/devices.h"
#include "exec/cuda/host_work.h"
#include "exec/cuda/launches.h"
#include "exec/cuda/nccl_settings.h"
#include "exec/cuda/stream.h"
#include "exec/cuda/watchdog.h"
#include "exec/kernels/host_kernels.h"
#include "exec/patience.h"

namespace meshwright::cuda {
namespace {

using std::int64_t;
using Task = std::function<void(Stream&)>;

/// The interface's handles are opaque. Each stands for one of our objects.
Stream& object(MwStream* handle) { return *reinterpret_cast<Stream*>(handle); }
cudaEvent_t object(MwEvent* handle) { return reinterpret_cast<cudaEvent_t>(handle); }
Task& object(MwTask* handle) { return *reinterpret_cast<Task*>(handle); }
Communicator& object(MwCommunicator* handle) { return *reinterpret_cast<Communicator*>(handle); }
template <class Handle>
void hand_out(void* object, Handle** handle) {
  *handle = static_cast<Handle*>(object);
}

Clock::duration duration_of(double seconds) {
  constexpr double kYear = 3.2e7;
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(std::min(seconds, kYear)));
}

/// NCCL keeps state that belongs to the CUDA context, so once it may have started, that context must stay.
std::atomic<bool> ever_opened = false;

struct Context {
  explicit Context(const MwContextOptions& options)
      : gpu(options.device),
        local_ranks(options.local_ranks),
        timeout_s(options.timeout_s),
        nccl(gpu, duration_of(kPatienceToConnect * timeout_s)),
        watchdog([this] { abort(fmt::format("the GPU or a peer held up a call for over {:g} s", timeout_s)); }) {}

  void abort(const std::string& cause) {
    __atomic_store_n(cancelled, 1, __ATOMIC_RELAXED);
    host.stop(cause);
    nccl.abort(cause);
  }

  void require_healthy() const {
    if (const auto failure = host.failure()) throw RunError(*failure);
  }

  /// A condition on the GPU is fetched into pinned memory first.
  Task host_task(std::function<void()> work, const float* condition) {
    const bool fetches = condition != nullptr && !memory.has_pinned(condition);
    auto* fetched = fetches ? static_cast<float*>(memory.zeroed(MW_HOST, sizeof(float))) : nullptr;
    return [=, this, work = std::move(work), flag = fetches ? fetched : condition](Stream& stream) {
      if (fetches) copy_bytes(fetched, condition, sizeof(float), stream.get());
      host.enqueue([flag, &work] { flag == nullptr || *flag != 0 ? work() : void(); }, stream.get());
    };
  }

  int gpu;
  int local_ranks;
  double timeout_s;
  Memory lasting;  // for what streams and communicators need
  Memory memory;   // for the plan and its tasks
  volatile int* cancelled = static_cast<int*>(lasting.zeroed(MW_HOST, sizeof(int)));
  HostWork host;
  std::deque<Stream> streams;
  std::vector<OwnedEvent> events;
  std::deque<Task> tasks;
  NcclSession nccl;
  /// Where NCCL does not order communicators, two that ran at once could deadlock, so all share these turns.
  std::shared_ptr<Turns> shared_turns = nccl_orders_launches() ? nullptr : std::make_shared<Turns>();
  std::deque<Communicator> communicators;
  int64_t received_bytes = 0;
  Watchdog watchdog;  // last, so that it ends before what it would abort
};

Context& object(MwContext* handle) { return *reinterpret_cast<Context*>(handle); }

thread_local std::string last_failure;

// No exception may cross the C interface.
MwStatus guarded(const std::function<void()>& body) {
  try {
    body();
    return MW_OK;
  } catch (const std::bad_alloc&) {
    last_failure = "out of host memory";
    return MW_OUT_OF_MEMORY;
  } catch (const OutOfMemory& error) {
    last_failure = error.what();
    return MW_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    last_failure = error.what();
    return MW_ERROR;
  }
}

/// For a call that does not wait for streams, or has a limit of its own.
template <class Body>
MwStatus within(MwContext* handle, const Body& body) {
  return guarded([&] {
    check(cudaSetDevice(object(handle).gpu), "selecting the GPU");
    body(object(handle));
  });
}

/// For a call that enqueues work.
template <class Body>
MwStatus watched(MwContext* handle, const Body& body, int patience = 1) {
  return within(handle, [&](Context& context) {
    const Watchdog::Watch watch(context.watchdog, duration_of(patience * context.timeout_s));
    body(context);
    context.require_healthy();
  });
}

MwStatus open_context(const MwContextOptions* options, MwContext** handle) {
  return guarded([&] {
    set_nccl_environment(*options);
    ever_opened = true;
    check(cudaSetDevice(options->device), "selecting the GPU");
    check(load_kernels(), "loading the kernels");
    hand_out(new Context(*options), handle);
  });
}

MwStatus close_context(MwContext* handle) {
  const std::unique_ptr<Context> context(&object(handle));
  const MwStatus status = within(handle, [](Context& self) { self.nccl.finish(); });
  context->abort("closed");
  cudaDeviceSynchronize();
  return status;
}

MwStatus poll_errors(MwContext* handle) {
  return within(handle, [](Context& context) {
    context.require_healthy();
    context.nccl.poll();
    // A kernel's fault spoils the whole CUDA context, so any stream tells of it.
    const cudaError_t state = context.streams.empty() ? cudaSuccess : cudaStreamQuery(context.streams.front().get());
    if (state != cudaErrorNotReady) check(state, "running a kernel");
  });
}

MwStatus allocate(MwContext* handle, MwSpace space, int64_t bytes, void** memory) {
  return within(handle, [&](Context& context) { *memory = context.memory.zeroed(space, bytes); });
}

MwStatus release(MwContext* handle) {
  return within(handle, [](Context& context) {
    context.tasks.clear();
    context.memory = Memory();
  });
}

MwStatus copy_now(MwContext* handle, void* to, const void* from, int64_t bytes) {
  return within(handle, [&](Context& context) { context.memory.copy(to, from, bytes); });
}

MwStatus create_stream(MwContext* handle, MwStream** stream) {
  return within(handle, [&](Context& context) { hand_out(&context.streams.emplace_back(context.lasting), stream); });
}

MwStatus create_event(MwContext* handle, MwEvent** event) {
  return within(handle, [&](Context& context) {
    hand_out(context.events.emplace_back(new_event(cudaEventDefault)).get(), event);
  });
}

MwStatus record(MwContext* handle, MwEvent* event, MwStream* stream) {
  return watched(handle,
                 [&](Context&) { check(cudaEventRecord(object(event), object(stream).get()), "recording an event"); });
}

MwStatus stream_wait(MwContext* handle, MwStream* stream, MwEvent* event) {
  return watched(handle, [&](Context&) {
    check(cudaStreamWaitEvent(object(stream).get(), object(event), 0), "ordering two streams");
  });
}

// After a failure the streams drain without doing their work, which must not pass for completion.
MwStatus event_wait(MwContext* handle, MwEvent* event, int64_t timeout_ns) {
  bool completed = false;
  const MwStatus status = within(handle, [&](Context& context) {
    completed = poll_for(std::chrono::nanoseconds(timeout_ns), [&] {
      const cudaError_t state = cudaEventQuery(object(event));
      if (state != cudaErrorNotReady) check(state, "running a kernel");
      return state == cudaSuccess;
    });
    context.require_healthy();
  });
  return status == MW_OK && !completed ? MW_PENDING : status;
}

MwStatus elapsed(MwContext* handle, MwEvent* from, MwEvent* to, int64_t* nanoseconds) {
  return within(handle, [&](Context&) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, object(from), object(to)), "reading the time between two events");
    *nanoseconds = std::llround(milliseconds * 1e6);
  });
}

Task copy_task(Context& context, const MwCopy& copy) {
  if (copy.to_space == MW_HOST && (copy.from_space == MW_HOST || copy.fills != 0)) {
    return context.host_task([boxes = cpu::BoxCopy(copy)] { boxes.run(); }, copy.condition);
  }
  return [enqueue = prepare_device_copy(copy, context.memory)](Stream& stream) { enqueue(stream.get()); };
}

Task kernel_task(Context& context, const MwKernel& kernel) {
  if (kernel.space == MW_HOST) {
    return context.host_task(prepare_host_kernel(kernel, context.local_ranks), kernel.condition);
  }
  return [work = kernels::prepare(kernel), condition = kernel.condition](Stream& stream) {
    stream.enqueue(work, condition);
  };
}

MwStatus prepare_copy(MwContext* handle, const MwCopy* copy, MwTask** task) {
  return watched(handle,
                 [&](Context& context) { hand_out(&context.tasks.emplace_back(copy_task(context, *copy)), task); });
}

MwStatus prepare_kernel(MwContext* handle, const MwKernel* kernel, MwTask** task) {
  return watched(handle,
                 [&](Context& context) { hand_out(&context.tasks.emplace_back(kernel_task(context, *kernel)), task); });
}

MwStatus launch_task(MwContext* handle, MwTask* task, MwStream* stream) {
  return watched(handle, [&](Context&) { object(task)(object(stream)); });
}

MwStatus delay(MwContext* handle, int64_t nanoseconds, MwStream* stream) {
  return watched(handle, [&](Context& context) {
    check(launch_delay(nanoseconds, context.cancelled, object(stream).get()), "launching a delay");
  });
}

MwStatus host_call(MwContext* handle, void (*function)(void*), void* argument, MwStream* stream) {
  return watched(handle,
                 [&](Context& context) { context.host.enqueue([=] { function(argument); }, object(stream).get()); });
}

MwStatus create_communicator(MwContext* handle, const MwMeeting* meeting, MwCommunicator** communicator) {
  return within(handle, [&](Context& context) {
    auto turns = context.shared_turns ? context.shared_turns : std::make_shared<Turns>();
    hand_out(&context.communicators.emplace_back(context.nccl, context.lasting, std::move(turns), *meeting),
             communicator);
  });
}

// NCCL makes its connections inside the first call that needs them.
MwStatus collective(MwContext* handle, MwCommunicator* communicator, const MwCollective* op, MwStream* stream) {
  const auto issue = [&](Context& context) {
    context.received_bytes += object(communicator).run(*op, object(stream).get());
  };
  return watched(handle, issue, kPatienceToConnect);
}

MwStatus exchange(MwContext* handle, MwCommunicator* communicator, const MwExchange* op, MwStream* stream) {
  const auto issue = [&](Context& context) {
    context.received_bytes += object(communicator).exchange(*op, object(stream).get());
  };
  return watched(handle, issue, kPatienceToConnect);
}

constexpr MwBackend kBackend = {
    .version = MW_BACKEND_VERSION,
    .size = sizeof(MwBackend),
    .name = "cuda",
    .device_type = "cuda",
    .last_error = [] { return last_failure.c_str(); },
    .device_count = [](std::int32_t* count) { return guarded([&] { *count = device_count(); }); },
    .device_properties = [](std::int32_t device,
                            MwDeviceProperties* out) { return guarded([&] { *out = device_properties(device); }); },
    .device_status = [](std::int32_t device,
                        MwDeviceStatus* out) { return guarded([&] { *out = device_status(device, ever_opened); }); },
    .has_kernel = [](const char* name, MwSpace) -> std::int32_t { return has_kernel(name) ? 1 : 0; },
    .open = open_context,
    .close = close_context,
    .poll_errors = poll_errors,
    .abort = [](MwContext* handle) { guarded([&] { object(handle).abort("aborted"); }); },
    .allocate = allocate,
    .upload = copy_now,
    .download = copy_now,
    .create_stream = create_stream,
    .create_event = create_event,
    .record = record,
    .stream_wait = stream_wait,
    .event_wait = event_wait,
    .elapsed = elapsed,
    .prepare_copy = prepare_copy,
    .prepare_kernel = prepare_kernel,
    .launch = launch_task,
    .delay = delay,
    .host_call = host_call,
    .create_communicator = create_communicator,
    .collective = collective,
    .exchange = exchange,
    .received_bytes = [](MwContext* handle) { return object(handle).received_bytes; },
    .release = release,
};

}  // namespace
}  // namespace meshwright::cuda

const MwBackend* meshwright_backend(std::uint32_t version) {
  return version == MW_BACKEND_VERSION ? &meshwright::cuda::kBackend : nullptr;
}
