#include "exec/cuda/launches.h"
#include "exec/cuda/warp_team.h"

namespace meshwright::cuda {
namespace {

using kernels::Array;
using kernels::pieces;
using std::int64_t;

constexpr int kBlockWarps = 4;
/// Of a grid. Blocks loop over whatever is left.
constexpr int64_t kMostBlocks = int64_t{1} << 30;

/// A task is a row of one of the results.
struct PlainProduct {
  kernels::Matmul of;

  static MESHWRIGHT_ANYWHERE Array at(const kernels::Matrix& matrix, int64_t batch, int64_t row, int64_t column) {
    const int64_t offset = matrix.transposed ? column * matrix.row_stride + row : row * matrix.row_stride + column;
    return matrix.at + (batch * matrix.batch_stride + offset);
  }

  MESHWRIGHT_ANYWHERE void operator()(WarpTeam& team, int64_t task) const {
    const int64_t batch = task / of.m;
    const int64_t row = task % of.m;
    const Array out = at(of.c, batch, row, 0);
    team.each(of.n, [&](int column) {
      float total = 0;
      for (int i = 0; i < of.k; ++i) total += at(of.a, batch, row, i)[0] * at(of.b, batch, i, column)[0];
      out.set(column, of.scale * total + (of.accumulate ? out[column] : 0));
    });
  }
};

__device__ bool skipped(const float* condition) { return condition != nullptr && *condition == 0; }

// Four blocks on a multiprocessor keep 64 KiB of loads in flight, and leave enough registers not to spill.
template <class Body>
__global__ void __launch_bounds__(kTileThreads, 4) tile_kernel(const Body body, const float* condition) {
  if (skipped(condition)) return;
  for (int64_t tile = blockIdx.x; tile < body.table.tiles; tile += gridDim.x) body(tile, static_cast<int>(threadIdx.x));
}

template <class Body>
__global__ void __launch_bounds__(kBlockWarps* kWarp)
    warp_kernel(const Body body, int64_t tasks, const float* condition) {
  if (skipped(condition)) return;
  WarpTeam team{static_cast<int>(threadIdx.x % kWarp)};
  const int64_t warps = int64_t{gridDim.x} * kBlockWarps;
  for (int64_t task = int64_t{blockIdx.x} * kBlockWarps + threadIdx.x / kWarp; task < tasks; task += warps) {
    body(team, task);
  }
}

__device__ int64_t device_nanoseconds() {
#ifdef __CUDACC__
  int64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
#else
  return __globaltimer();
#endif
}

// The host sets it while the kernel runs.
__device__ bool is_set(const volatile int* flag) {
#ifdef __CUDACC__
  return *flag != 0;
#else
  return __atomic_load_n(flag, __ATOMIC_RELAXED) != 0;
#endif
}

__global__ void delay_kernel(int64_t nanoseconds, const volatile int* cancelled) {
  // A sleep may last twice as long as asked, and reading the flag crosses PCIe, so the last stretch does neither.
  constexpr int64_t kSleep = 20'000;
  const int64_t end = device_nanoseconds() + nanoseconds;
  while (end - device_nanoseconds() > 3 * kSleep) {
    if (is_set(cancelled)) return;
    __nanosleep(kSleep);
  }
  while (device_nanoseconds() < end) {
  }
}

template <class... Parameters, class... Arguments>
cudaError_t start(void (*kernel)(Parameters...), int64_t blocks, int threads, cudaStream_t stream,
                  const Arguments&... arguments) {
  if (blocks == 0) return cudaSuccess;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(blocks < kMostBlocks ? blocks : kMostBlocks));
  config.blockDim = dim3(threads);
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

template <class Body>
cudaError_t start_warps(const Body& body, int64_t tasks, Queue queue) {
  return start(warp_kernel<Body>, pieces(tasks, kBlockWarps), kBlockWarps * kWarp, queue.stream, body, tasks,
               queue.condition);
}

template <class Kernel>
cudaError_t load(Kernel* kernel) {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, kernel);
}

template <class... Bodies>
cudaError_t load_all(const std::variant<Bodies...>* /*types*/) {
  for (const cudaError_t result : {load(tile_kernel<MoveBoxes>), load(tile_kernel<ComputeBoxes>), load(delay_kernel),
                                   load(warp_kernel<PlainProduct>), load(warp_kernel<Bodies>)...}) {
    if (result != cudaSuccess) return result;
  }
  return cudaSuccess;
}

}  // namespace

cudaError_t load_kernels() { return load_all(static_cast<const kernels::Body*>(nullptr)); }

cudaError_t launch(const MoveBoxes& body, Queue queue) {
  return start(tile_kernel<MoveBoxes>, body.table.tiles, kTileThreads, queue.stream, body, queue.condition);
}

cudaError_t launch(const ComputeBoxes& body, Queue queue) {
  return start(tile_kernel<ComputeBoxes>, body.table.tiles, kTileThreads, queue.stream, body, queue.condition);
}

cudaError_t launch(const kernels::Body& body, int64_t tasks, Queue queue) {
  return std::visit([&](const auto& one) { return start_warps(one, tasks, queue); }, body);
}

cudaError_t launch(const kernels::Matmul& product, Queue queue) {
  return start_warps(PlainProduct{product}, int64_t{product.batch} * product.m, queue);
}

cudaError_t launch_delay(int64_t nanoseconds, const volatile int* cancelled, cudaStream_t stream) {
  return start(delay_kernel, 1, 1, stream, nanoseconds, cancelled);
}

}  // namespace meshwright::cuda
