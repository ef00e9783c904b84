#include "sim/calibrate/library_kernels.h"

#include <gmock/gmock.h>

#include "model/base/document.h"
#include "sim/engine/simulate.h"
#include "sim/predict/own_kernels.h"
#include "sim/predict/planning.h"

namespace meshwright {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Value yaml(const std::string& text) { return parse_document(text, {.name = "test"}); }

std::vector<LibraryKernel> rows(const std::string& text) {
  return read_library_kernels(Field(yaml("{meshwright_kernel_times: 1, device: x, kernels: [" + text + "]}"))).kernels;
}

// On one multiprocessor with endless memory speed, a kernel takes its FLOPs over the peak times the efficiency.
TEST(LibraryKernels, GiveTheEfficiencyOfTheMedianKernel) {
  Value cluster = yaml(R"({preset: ideal, device: {tflops: {bf16: 100}, memory_bandwidth: 1e18, multiprocessors: 1,
                           kernel: 0, efficiency: {matmul: 1, attention: 1}}})");
  std::vector<LibraryKernel> kernels = rows(R"(
      {kernel: matmul, dtype: bfloat16, shape: [1, 10000, 10000, 10000], seconds: 0.04},
      {kernel: matmul, dtype: bfloat16, shape: [1, 10000, 10000, 5000], seconds: 0.0125},
      {kernel: matmul, dtype: bfloat16, shape: [1, 10000, 10000, 1000], seconds: 1},
      {kernel: grouped_matmul, dtype: bfloat16, shape: [2, 100, 100, 100], seconds: 1},
      {kernel: attention_backward, dtype: bfloat16, shape: [10, 10000, 10000, 100], seconds: 0.02})");
  fit_efficiencies(cluster, kernels);
  EXPECT_NEAR(cluster["device"]["efficiency"]["matmul"].number(), 0.5, 1e-9);
  EXPECT_NEAR(cluster["device"]["efficiency"]["attention"].number(), 0.25, 1e-9);
  EXPECT_NEAR(kernels[0].before_s, 0.02, 1e-6);
  EXPECT_NEAR(kernels[0].after_s, 0.04, 1e-6);
}

TEST(LibraryKernels, NameTheKeyOfABadRow) {
  for (const auto& [row, key] : {std::pair{"{kernel: conv, dtype: bf16, shape: [1,1,1,1], seconds: 1}", "[0].kernel"},
                                 {"{kernel: matmul, dtype: bf16, shape: [1,1,1], seconds: 1}", "[0].shape"},
                                 {"{kernel: matmul, dtype: bf16, shape: [1,1,1,1], seconds: 0}", "[0].seconds"}}) {
    EXPECT_THAT([text = row] { rows(text); }, ThrowsMessage<InputError>(HasSubstr(key)));
  }
}

TEST(OwnKernelRates, PriceOnlyOurOwnRunsOnAGpu) {
  const auto seconds = [](const std::string& framework, bool measured) {
    const std::string rates = measured ? "{attention: [{dtype: bf16, shape: [1, 1, 1, 1], tflops: 1}]}" : "{}";
    const Planned planned = plan_on_cluster(
        yaml(fmt::format("{{model: llama-3-8b, framework: {}, cluster: {{preset: dgx-h100, device: {{kernels: {}}}}}}}",
                         framework, rates)));
    return std::pair(simulate_seconds(planned.plan, planned.cluster),
                     simulate_seconds(planned.plan, with_own_kernel_rates(planned.cluster)));
  };
  const auto [predicted_s, own_run_s] = seconds("megatron-core", true);
  EXPECT_EQ(predicted_s, seconds("megatron-core", false).first);
  EXPECT_GT(own_run_s, 2 * predicted_s);
  EXPECT_GT(seconds("meshwright", true).first, 2 * seconds("meshwright", false).first);
}

}  // namespace
}  // namespace meshwright
