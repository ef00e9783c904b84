#pragma once

#include <string>
#include <vector>

namespace meshwright::testing {

/// A made-up data-parallel job: each step loads data, computes, all-reduces and updates. Times are microseconds.
struct MadeUpJob {
  int world = 4;
  int steps = 3;
  double load = 0;  // in the data loader, with the GPU idle
  double matmul = 600, attention = 200, elementwise = 100, all_reduce = 300, adam = 50;
  long gradients = 1 << 24;  // float32
  int extra_all_reduces = 0;
  int slow_rank = -1;
  double slowdown = 1;  // of that rank's matmul
  double clock_offset_per_rank = 0;
  /// Capitalised categories, whole microseconds since 1970, and no arguments on NCCL's kernels.
  bool old_format = false;
  std::string device = "NVIDIA H100 80GB HBM3";

  double step() const;
};

/// What PyTorch's profiler would write on that rank.
std::string profiler_trace(const MadeUpJob& job, int rank);
/// Writes every rank's into a new folder, and returns that.
std::string write_profiler_traces(const MadeUpJob& job, const std::string& folder);

}  // namespace meshwright::testing
