// Predicts a step of Llama 3 8B on 32 GPUs at each degree of tensor parallelism.
#include <meshwright/meshwright.h>

#include <iostream>
#include <string>

int main() {
  const std::string job = R"(
    model: llama-3-8b
    cluster: dgx-h100
    batch: {global: 128, micro: 1, seq: 4096}
    parallel: {zero: 1}
  )";
  try {
    for (const int tp : {1, 2, 4, 8}) {
      const auto plan = meshwright::api::Plan::from_text(
          job, {"parallel.tp=" + std::to_string(tp), "parallel.dp=" + std::to_string(32 / tp)});
      const meshwright::api::Prediction prediction = plan.simulate();
      std::cout << "tp " << tp << ": " << prediction.seconds << " s a step. " << prediction.bottleneck << '\n';
    }
  } catch (const meshwright::api::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
