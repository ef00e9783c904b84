#include <cstdio>
#include <cstring>

#include "tests/exec/stand_in/library/gpu.h"
#include "tests/exec/stand_in/library/memory.h"

using namespace stand_in;

struct CUevent_st {
  /// When the stream reached one recording; zero before that.
  using Recording = std::atomic<Clock::time_point>;

  bool timed;
  std::shared_ptr<Recording> latest;
  int first_uses_before = 0;
};

namespace {

bool reached(const std::shared_ptr<CUevent_st::Recording>& recording) {
  return !recording || recording->load() != Clock::time_point{};
}

/// As in CUDA, a fault on the device makes every later call fail.
cudaError_t call(const std::function<void(Gpu&)>& body) {
  if (!attempt([&] { body(Gpu::current()); })) return cudaErrorInvalidValue;
  const std::string fault = Gpu::current().fault();
  if (fault.empty()) return cudaSuccess;
  last_message() = fault;
  return cudaErrorLaunchFailure;
}

cudaError_t query(const std::function<bool(Gpu&)>& question) {
  bool done = false;
  const cudaError_t result = call([&](Gpu& gpu) {
    done = question(gpu);
    if (!done) gpu.wake();
  });
  return result == cudaSuccess && !done ? cudaErrorNotReady : result;
}

cudaError_t allocate_in(Place place, void** memory, std::size_t bytes) {
  const cudaError_t result = call([&](Gpu&) { *memory = allocate(place, bytes); });
  return result == cudaSuccess && *memory == nullptr ? cudaErrorMemoryAllocation : result;
}

cudaError_t free_in(Place place, void* memory) {
  return call([&](Gpu& gpu) {
    gpu.await_idle(nullptr);
    release(place, memory);
  });
}

}  // namespace

const char* cudaGetErrorString(cudaError_t /*error*/) { return last_message().c_str(); }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = static_cast<int>(setting("DRIVER", CUDART_VERSION));
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (setting("DRIVER", CUDART_VERSION) / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  *count = Gpu::count();
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {"Stand-in (not a GPU)", total_bytes(), 8, 0, 1};
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? 8
           : attribute == cudaDevAttrMemoryClockRate      ? 1'000'000
                                                          : 64;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  std::snprintf(text, size, "0000:%02X:00.0", device);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return attempt([&] { Gpu::select(device); }) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaDeviceSynchronize() {
  return call([](Gpu& gpu) { gpu.await_idle(nullptr); });
}

cudaError_t cudaDeviceReset() {
  return call([](Gpu& gpu) {
    gpu.await_idle(nullptr);
    gpu.reset();
  });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = total_bytes();
  return call([&](Gpu&) { *free = free_bytes(); });
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) { return allocate_in(Place::kDevice, memory, bytes); }
cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return allocate_in(Place::kPinned, memory, bytes);
}
cudaError_t cudaFree(void* memory) { return free_in(Place::kDevice, memory); }
cudaError_t cudaFreeHost(void* memory) { return free_in(Place::kPinned, memory); }

cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes, cudaStream_t stream) {
  return call([&](Gpu& gpu) {
    require_reachable(memory, bytes, 1, "what is to be set");
    gpu.enqueue(stream, [=] { std::memset(memory, value, bytes); });
  });
}

// Pageable memory is read before the call returns, and written before it returns. All else waits for its turn.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return call([&](Gpu& gpu) {
    const auto* source = static_cast<const char*>(from);
    const auto* target = static_cast<const char*>(to);
    require(source + bytes <= target || target + bytes <= source, "the two sides of a copy overlap");
    const Place destination = place_of(to, bytes);
    if (place_of(from, bytes) == Place::kPageable) {
      gpu.enqueue(stream, [to, staged = std::string(source, bytes)] { std::memcpy(to, staged.data(), staged.size()); });
    } else {
      gpu.enqueue(stream, [=] { std::memcpy(to, from, bytes); });
    }
    if (destination == Place::kPageable) gpu.await_idle(stream);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return call([&](Gpu& gpu) { *stream = gpu.add_stream(); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call([&](Gpu& gpu) { gpu.remove_stream(stream); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return query([&](Gpu& gpu) { return gpu.is_idle(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&](Gpu& gpu) { gpu.await_idle(stream); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return call([&](Gpu& gpu) {
    gpu.enqueue(stream, [&gpu, recording = event->latest] {
      while (!reached(recording)) gpu.pause();
    });
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void*), void* argument) {
  return call([&](Gpu& gpu) {
    gpu.enqueue(stream, [=] {
      allow_device_memory(false);
      in_host_function = true;
      function(argument);
      in_host_function = false;
      allow_device_memory(true);
    });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call([&](Gpu&) { *event = new CUevent_st{(flags & cudaEventDisableTiming) == 0, nullptr}; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call([&](Gpu&) { delete event; });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&](Gpu& gpu) {
    event->latest = std::make_shared<CUevent_st::Recording>();
    event->first_uses_before = first_uses;
    gpu.enqueue(stream, [recording = event->latest] { *recording = Clock::now(); });
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return query([&](Gpu&) { return reached(event->latest); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t from, cudaEvent_t to) {
  return call([&](Gpu&) {
    require(from->timed && to->timed, "an event was created without timing");
    require(from->latest && to->latest && reached(from->latest) && reached(to->latest), "an event has not completed");
    require(from->first_uses_before == to->first_uses_before,
            "a time was taken across a first use, in which NCCL connects or cuBLAS loads");
    *milliseconds = std::chrono::duration<float, std::milli>(to->latest->load() - from->latest->load()).count();
  });
}
