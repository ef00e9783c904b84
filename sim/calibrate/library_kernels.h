#pragma once

#include <string>
#include <vector>

#include "model/base/field.h"
#include "model/cluster/cluster.h"

/// Times of the kernels that frameworks use, as `./dev gpu-check` takes them with PyTorch. Unlike those of our own
/// kernels, they say what the device can do, and so hold for every job.
namespace meshwright {

struct LibraryKernel {
  std::string kernel;  // matmul, grouped_matmul, attention or attention_backward
  std::string dtype;
  std::vector<std::int64_t> shape;  // as in Work: batch, m, n, k
  std::string library;              // may be empty
  double flops = 0;
  double time_s = 0;
  /// As predicted by the cluster that the fit started from, and by its result.
  double before_s = 0, after_s = 0;

  static void fields(auto& self, auto&& f) {
    f("kernel", self.kernel);
    f("dtype", self.dtype);
    f("shape", self.shape);
    f("library", self.library);
    f("flops", self.flops);
    f("time_s", self.time_s);
    f("before_s", self.before_s);
    f("after_s", self.after_s);
  }
};

struct LibraryKernelTimes {
  std::string device;  // as CUDA names it, or "cpu"
  std::vector<LibraryKernel> kernels;
};

/// Whether the file starts as a file of such times does.
bool holds_library_kernels(const std::string& path);
LibraryKernelTimes read_library_kernels(const Field& document);

/// Sets device.efficiency.matmul and .attention in a cluster's keys so that the median error of each kind is zero, as
/// far as the peak allows, and fills in the predictions. Grouped products are only compared.
void fit_efficiencies(Value& description, std::vector<LibraryKernel>& kernels);

}  // namespace meshwright
