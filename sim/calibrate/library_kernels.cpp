#include "sim/calibrate/library_kernels.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>

#include "model/base/statistics.h"
#include "model/job/job.h"
#include "model/plan/kernel_work.h"
#include "sim/cost/kernel_cost.h"

namespace meshwright {
namespace {

constexpr std::string_view kFormatKey = "meshwright_kernel_times";
constexpr std::int64_t kLongestSide = 1 << 24;

Work work_of(const LibraryKernel& timed) {
  const DType dtype = read_dtype(Field(Value(timed.dtype)));
  const std::int64_t batch = timed.shape[0], m = timed.shape[1], n = timed.shape[2], k = timed.shape[3];
  if (timed.kernel.ends_with("matmul")) {
    Work work = kernels::product_work(batch, m, n, k, dtype);
    work.launches = static_cast<std::int32_t>(batch);
    return work;
  }
  const double causal_pairs = 0.5 * m * (n + 1), bytes = 2.0 * batch * (m + n) * k * size_of(dtype);
  return kernels::attention_work({batch, m, n, k, k, causal_pairs, bytes}, timed.kernel != "attention", dtype);
}

LibraryKernel read_row(const Field& row) {
  static const std::vector<std::string> kNames = {"matmul", "grouped_matmul", "attention", "attention_backward"};
  row.allow_only({"kernel", "dtype", "shape", "seconds", "library"});
  LibraryKernel timed{.kernel = kNames[row["kernel"].choice(kNames)],
                      .dtype = std::string(name_of(read_dtype(row["dtype"]))),
                      .library = row["library"].text_or(""),
                      .time_s = row["seconds"].number(1e-9, 1e3)};
  for (const Field& side : row["shape"].items()) timed.shape.push_back(side.integer(1, kLongestSide));
  if (timed.shape.size() != 4) row["shape"].fail("must be [batch, m, n, k]");
  timed.flops = work_of(timed).flops;
  return timed;
}

/// Nothing if no kernel's name starts so. The time falls as the efficiency rises, so bisection finds it.
std::optional<double> fitted_efficiency(Cluster cluster, double Device::*efficiency, std::string_view name,
                                        const std::vector<LibraryKernel>& kernels) {
  double low = 0.001, high = 1;
  while (high - low > 1e-4) {
    cluster.device.*efficiency = std::midpoint(low, high);
    std::vector<double> errors;
    for (const LibraryKernel& timed : kernels) {
      if (timed.kernel.starts_with(name))
        errors.push_back(std::log(kernel_seconds(cluster, work_of(timed)) / timed.time_s));
    }
    if (errors.empty()) return std::nullopt;
    (median(errors) > 0 ? low : high) = cluster.device.*efficiency;
  }
  return std::round(high * 1e3) / 1e3;
}

}  // namespace

bool holds_library_kernels(const std::string& path) {
  std::string start(256, 0);
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start.find(kFormatKey) != std::string::npos;
}

LibraryKernelTimes read_library_kernels(const Field& document) {
  document.allow_only({std::string(kFormatKey), "device", "software", "kernels"});
  if (document[kFormatKey].integer() != 1) document[kFormatKey].fail("this meshwright reads format 1; upgrade it");
  LibraryKernelTimes times{document["device"].text()};
  for (const Field& row : document["kernels"].items()) times.kernels.push_back(read_row(row));
  if (times.kernels.empty()) document["kernels"].fail("missing or empty");
  return times;
}

void fit_efficiencies(Value& description, std::vector<LibraryKernel>& kernels) {
  const Cluster before = read_cluster(Field(description, "cluster"), "none");
  for (const auto& [name, efficiency] :
       {std::pair{"matmul", &Device::matmul_efficiency}, {"attention", &Device::attention_efficiency}}) {
    if (const std::optional<double> fitted = fitted_efficiency(before, efficiency, name, kernels))
      set_dotted_key(description, fmt::format("device.efficiency.{}", name), *fitted);
  }
  const Cluster after = read_cluster(Field(description, "cluster"), "none");
  for (LibraryKernel& timed : kernels) {
    timed.before_s = kernel_seconds(before, work_of(timed));
    timed.after_s = kernel_seconds(after, work_of(timed));
  }
}

}  // namespace meshwright
