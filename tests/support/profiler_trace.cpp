#include "tests/support/profiler_trace.h"

#include <fmt/core.h>

#include <filesystem>

#include "model/base/files.h"
#include "model/base/text.h"

namespace meshwright::testing {
namespace {

constexpr long kExtraElements = 1 << 23;

class Writer {
 public:
  Writer(const MadeUpJob& job, int rank)
      : job_(job), rank_(rank), clock_((job.old_format ? 1.7e15 : 1e6) + rank * job.clock_offset_per_rank) {}

  std::string write() {
    for (int step = 0; step < job_.steps; ++step) write_step(step);
    return fmt::format(
        R"({{"schemaVersion": 1, "deviceProperties": [{{"id": 0, "name": "{}"}}], "host_name": "node{}",)"
        R"( "distributedInfo": {{"backend": "nccl", "rank": {}, "world_size": {}}}, "traceEvents": [{}]}})",
        job_.device, rank_, rank_, job_.world, join(events_, ",\n"));
  }

 private:
  void event(std::string_view category, std::string_view name, int thread, double start, double duration,
             std::string_view arguments = "") {
    events_.push_back(fmt::format(
        R"({{"ph": "X", "cat": "{}", "name": "{}", "pid": 0, "tid": {}, "ts": {:.{}f}, "dur": {}, "args": {{{}}}}})",
        category, name, thread, clock_ + start, job_.old_format ? 0 : 3, duration, arguments));
  }

  void annotate(std::string_view name, double start, double duration, std::string_view arguments = "") {
    event(job_.old_format ? "Operator" : "user_annotation", name, 1, start, duration, arguments);
  }

  // The host launches a kernel every two microseconds, and so runs far ahead.
  void kernel(std::string_view name, double duration, int stream = 7, const std::string& arguments = "") {
    const std::string correlation = fmt::format(R"("correlation": {})", ++launches_);
    event(job_.old_format ? "Runtime" : "cuda_runtime", "cudaLaunchKernel", 1, host_, 1, correlation);
    event(job_.old_format ? "Kernel" : "kernel", name, stream, device_, duration, correlation + arguments);
    host_ += 2;
    device_ += duration;
  }

  void all_reduce(long elements, double duration) {
    annotate("nccl:all_reduce", host_, 2, fmt::format(R"("Input Dims": [[{}]], "Input type": ["float"])", elements));
    const std::string arguments = fmt::format(
        R"(, "Collective name": "allreduce", "In msg nelems": {0}, "Out msg nelems": {0}, "dtype": "Float",)"
        R"( "Process Group Name": "0", "Group size": {1}, "Process Group Ranks": "[0, 1, ..., {2}]")",
        elements, job_.world, job_.world - 1);
    kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", duration, 20,
           job_.old_format ? "" : arguments);
  }

  void write_step(int step) {
    const double start = step * job_.step(), lag = job_.matmul * (job_.slowdown - 1);
    annotate(fmt::format("ProfilerStep#{}", 10 + step), start, job_.step());
    if (job_.load > 0) annotate("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", start, job_.load);
    host_ = device_ = start + job_.load;
    kernel("nvjet_tst_256x128_64x4_1x2_h_bz_coopA_TNT", job_.matmul + (rank_ == job_.slow_rank ? lag : 0));
    kernel("void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<128, cutlass::bfloat16_t>>", job_.attention);
    kernel("void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>>", job_.elementwise);
    all_reduce(job_.gradients, job_.all_reduce + (rank_ == job_.slow_rank ? 0 : lag));
    for (int i = 0; i < job_.extra_all_reduces; ++i) all_reduce(kExtraElements, job_.all_reduce);
    annotate("Optimizer.step#AdamW.step", host_, 2);
    kernel("void at::native::multi_tensor_apply_kernel<TensorListMetadata<4>>", job_.adam);
  }

  const MadeUpJob& job_;
  int rank_;
  double clock_;
  double host_ = 0, device_ = 0;
  int launches_ = 0;
  std::vector<std::string> events_;
};

}  // namespace

double MadeUpJob::step() const {
  return load + matmul * slowdown + attention + elementwise + all_reduce * (1 + extra_all_reduces) + adam;
}

std::string profiler_trace(const MadeUpJob& job, int rank) { return Writer(job, rank).write(); }

std::string write_profiler_traces(const MadeUpJob& job, const std::string& folder) {
  std::filesystem::create_directories(folder);
  for (int rank = 0; rank < job.world; ++rank)
    write_file(fmt::format("{}/worker{}.json", folder, rank), profiler_trace(job, rank));
  return folder;
}

}  // namespace meshwright::testing
