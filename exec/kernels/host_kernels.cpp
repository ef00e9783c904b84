#include "exec/kernels/host_kernels.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <thread>
#include <vector>

#include "exec/kernels/blas.h"
#include "exec/kernels/device.h"
#include "exec/kernels/vector_team.h"
#include "model/plan/kernels.h"

namespace meshwright {
namespace kernels {
namespace {

using std::int64_t;

/// Below this many elements, waking other threads costs more than they save.
constexpr int64_t kWorthSharing = 1 << 15;
/// The multiply-adds of a matrix product that take as long as one element of a body.
constexpr int64_t kProductsPerElement = 32;
/// The longest side of a block of a narrow matrix that is held as float32 at once.
constexpr int kNarrowBlock = 1024;

float* room(std::vector<float>& buffer, int64_t floats) {
  if (static_cast<int64_t>(buffer.size()) < floats) buffer = std::vector<float>(floats);
  return buffer.data();
}

Matrix block_of(Matrix matrix, int64_t batch, int64_t row, int64_t column) {
  if (matrix.transposed) std::swap(row, column);
  matrix.at = matrix.at + (batch * matrix.batch_stride + row * matrix.row_stride + column);
  return matrix;
}

/// The matrix itself if it is float32, and else a copy in the buffer.
Matrix as_floats(const Matrix& matrix, int rows, int columns, std::vector<float>& buffer, bool load = true) {
  if (matrix.at.dtype == DType::kFloat32) return matrix;
  if (matrix.transposed) std::swap(rows, columns);
  float* copy = room(buffer, int64_t{rows} * columns);
  for (int64_t row = 0; load && row < rows; ++row) {
    load_floats(matrix.at + row * matrix.row_stride, copy + row * columns, columns);
  }
  return {{copy}, columns, 0, matrix.transposed};
}

void multiply_narrow(const Matmul& whole) {
  thread_local std::vector<float> a_copy, b_copy, c_copy;
  Matmul part = whole;
  part.c = as_floats(whole.c, whole.m, whole.n, c_copy, whole.accumulate);
  for (int inner = 0; inner < whole.k; inner += kNarrowBlock) {
    part.k = std::min(kNarrowBlock, whole.k - inner);
    part.a = as_floats(block_of(whole.a, 0, 0, inner), whole.m, part.k, a_copy);
    part.b = as_floats(block_of(whole.b, 0, inner, 0), part.k, whole.n, b_copy);
    blas_multiply(part);
    part.accumulate = true;
  }
  if (whole.c.at.dtype == DType::kFloat32) return;
  for (int64_t row = 0; row < whole.m; ++row) {
    store_floats(c_copy.data() + row * whole.n, whole.c.at + row * whole.c.row_stride, whole.n);
  }
}

class HostDevice final : public Device {
 public:
  explicit HostDevice(int threads) : threads_(threads) {}

  void run(const Body& body, int64_t tasks, int64_t task_size) override {
    const int64_t parts = std::min<int64_t>(tasks, threads_for(tasks * task_size));
    for_each(parts, static_cast<int>(parts),
             [&](int64_t part) { run_tasks(body, tasks * part / parts, tasks * (part + 1) / parts); });
  }

  /// Each thread takes blocks of the result, cut across its longer side.
  void multiply(const Matmul& whole) override {
    const int threads = threads_for(int64_t{whole.m} * whole.n * whole.k / kProductsPerElement);
    const bool narrow = whole.a.at.dtype != DType::kFloat32;
    const auto block_side = [&](int side, int parts) {
      const int64_t blocks = narrow ? pieces(side, int64_t{parts} * kNarrowBlock) * parts : parts;
      return static_cast<int>(pieces(side, blocks * 16) * 16);
    };
    const int height = block_side(whole.m, whole.m > whole.n ? threads : 1);
    const int width = block_side(whole.n, whole.m > whole.n ? 1 : threads);
    const int64_t across = pieces(whole.n, width);
    const int64_t blocks = pieces(whole.m, height) * across;
    for_each(whole.batch * blocks, threads, [&](int64_t index) {
      const Piece rows(index % blocks / across, whole.m, height);
      const Piece columns(index % across, whole.n, width);
      Matmul part = whole;
      part.a = block_of(whole.a, index / blocks, rows.start, 0);
      part.b = block_of(whole.b, index / blocks, 0, columns.start);
      part.c = block_of(whole.c, index / blocks, rows.start, columns.start);
      part.m = rows.size;
      part.n = columns.size;
      narrow ? multiply_narrow(part) : blas_multiply(part);
    });
  }

  float* workspace(int64_t floats) override {
    thread_local std::vector<float> buffer;
    return room(buffer, floats);
  }

  /// The least, which stays in the cache.
  int64_t workspace_bytes() override { return 0; }

  void share(int64_t items, int64_t item_size, const Share& work) override {
    const int threads = items > 1 ? threads_for(items * item_size) : 1;
    for_each(items, threads, [&](int64_t item) {
      HostDevice part(threads > 1 ? 1 : threads_);
      work(part, item, item + 1);
    });
  }

 private:
  int threads_for(int64_t elements) const { return elements < kWorthSharing ? 1 : threads_; }

  static void for_each(int64_t count, int threads, const std::function<void(int64_t)>& work) {
    if (threads <= 1) {
      for (int64_t index = 0; index < count; ++index) work(index);
      return;
    }
    std::atomic_flag failed;
    std::exception_ptr failure;
    const auto attempt = [&](int64_t index) {
      try {
        work(index);
      } catch (...) {
        if (!failed.test_and_set()) failure = std::current_exception();
      }
    };
#ifdef __SANITIZE_THREAD__
    // It cannot see OpenMP's threads start and join, and would take all that they touch for a race.
    std::vector<std::jthread> team;
    for (int first = 0; first < threads; ++first) {
      team.emplace_back([&, first] {
        for (int64_t index = first; index < count; index += threads) attempt(index);
      });
    }
    team.clear();
#else
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int64_t index = 0; index < count; ++index) attempt(index);
#endif
    if (failure) std::rethrow_exception(failure);
  }

  int threads_;
};

// torchrun sets OMP_NUM_THREADS to 1 whenever the user has not, which would leave an offloaded optimiser one thread.
int threads_of_rank(int local_ranks) {
  const char* asked = std::getenv("OMP_NUM_THREADS");
  const int least = std::getenv("TORCHELASTIC_RUN_ID") != nullptr ? 2 : 1;
  if (asked != nullptr && std::atoi(asked) >= least) return std::atoi(asked);
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
  return std::max(1, CPU_COUNT(&cores) / std::max(1, local_ranks));
}

}  // namespace
}  // namespace kernels

std::function<void()> prepare_host_kernel(const MwKernel& kernel, int local_ranks) {
  const std::string_view name = kernel.name;
  if (name == kernels::kMatmul || name == kernels::kGroupedMatmul || name.find("attention") != std::string_view::npos)
    kernels::load_blas();
  return [launch = kernels::prepare(kernel), threads = kernels::threads_of_rank(local_ranks)] {
    kernels::HostDevice device(threads);
    launch(device);
  };
}

}  // namespace meshwright
