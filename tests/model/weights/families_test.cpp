#include <gmock/gmock.h>

#include <deque>
#include <numeric>
#include <set>

#include "model/base/document.h"
#include "model/checkpoint/formats/safetensors.h"
#include "model/checkpoint/reader.h"
#include "model/frameworks/model_weights.h"
#include "model/plan/verify.h"
#include "sim/predict/planning.h"
#include "tests/support/checkpoints.h"
#include "tests/support/errors.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

std::vector<Value> small_models() {
  const Value listed = load_document("tests/model/nn/small_models.yaml");
  std::vector<Value> models;
  for (const Value& parts : listed["models"].items()) {
    Value& model = models.emplace_back(listed["common"]);
    for (const Value& part : parts.items()) model.merge(part);
  }
  return models;
}

TEST(EveryFamily, GoesFromLayoutToLayoutWithEveryElementProved) {
  const std::vector<std::string> layouts = {"fsdp2, parallel: {dp: 3}", "megatron, parallel: {tp: 2, pp: 2}",
                                            "vllm, parallel: {tp: 2}", "sglang, parallel: {tp: 2, pp: 3}", "hf"};
  for (const Value& model : small_models()) {
    for (std::size_t i = 1; i < layouts.size(); ++i) {
      Value job = parse_document(
          fmt::format("{{src: {{layout: {}}}, dst: {{layout: {}}}, strategy: direct}}", layouts[i - 1], layouts[i]),
          {});
      job.set("model", model);
      Verdict verdict;
      const std::string error = error_of([&] { verdict = verify(plan_on_cluster(job).plan); });
      EXPECT_TRUE(verdict.values_proved) << to_json(job) << ": " << verdict.fault.value_or(error);
    }
  }
}

TEST(EveryFamily, ComesBackFromMegatronUnchangedOrIsRefusedByParameter) {
  std::set<std::string> converted;
  for (const Value& model : small_models()) {
    SCOPED_TRACE(to_json(model));
    const TemporaryFolder scratch;
    std::deque<std::vector<float>> values;
    std::vector<TensorInMemory> tensors;
    float next = 0;
    for (const Tensor& tensor : read_model_weights(Field(model)).tensors) {
      std::vector<float>& own = values.emplace_back(elements(tensor.shape));
      std::iota(own.begin(), own.end(), next);
      next = own.back() + 1;
      tensors.push_back({tensor.name, DType::kFloat32, tensor.shape, own.data()});
    }
    write_safetensors(scratch / "in.safetensors", tensors);
    const std::string error = error_of([&] {
      convert(scratch / "in.safetensors", scratch / "megatron", CheckpointFormat::kMegatron,
              "model: " + to_json(model));
    });
    if (error.find("is not known") != std::string::npos) continue;
    ASSERT_EQ(error, "(no error)");
    convert(scratch / "megatron", scratch / "back", CheckpointFormat::kHuggingFace);
    const Checkpoint back = open_checkpoint(scratch / "back");
    ASSERT_EQ(back.tensors.size(), tensors.size());
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      std::vector<float> read(values[i].size());
      CheckpointReader(back).read(back.tensor(tensors[i].name), whole_region(tensors[i].shape), DType::kFloat32,
                                  read.data());
      EXPECT_TRUE(read == values[i]) << tensors[i].name;
    }
    converted.insert(model["model_type"].text());
  }
  EXPECT_THAT(converted, ::testing::IsSupersetOf({"llama", "mixtral", "phi3", "qwen2_moe", "deepseek_v3", "glm4_moe"}));
}

}  // namespace
}  // namespace meshwright::testing
