#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/field.h"
#include "model/plan/op.h"

namespace meshwright {

/// A kernel as it was timed. `threads` is 0 on a device that a rank has to itself.
struct TimedKernel {
  std::string name;
  Work work;
  int threads = 0;
  double seconds = 0;
};

/// Measured rates by kernel and shape: a device's `kernels` key.
class KernelRates {
 public:
  explicit KernelRates(const Field& field);

  /// At the rates of the nearest shapes. Nothing if that kernel was never timed on elements of that size.
  std::optional<double> seconds(std::string_view name, const Work& work, int threads) const;

 private:
  using Place = std::array<double, 4>;
  struct Row {
    Place place;
    std::int64_t element_bytes = 0;
    int threads = 0;
    bool counts_flops = false;
    double rate = 0;
  };

  std::map<std::string, std::vector<Row>, std::less<>> rows_;
};

/// Adds rows to a `kernels` key, in place of those of the same kernel, type, threads and shape.
void add_kernel_rates(Value& kernels, const std::vector<TimedKernel>& timed);

}  // namespace meshwright
