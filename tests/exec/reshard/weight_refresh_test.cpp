#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>
#include <numeric>

#include "model/base/document.h"
#include "model/checkpoint/formats/safetensors.h"
#include "model/checkpoint/reader.h"
#include "model/frameworks/model_weights.h"
#include "tests/support/program.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

using Floats = std::vector<float>;

constexpr int kHidden = 8;
/// A head is two rows, and four query heads share a key-value head.
constexpr const char* kModel =
    "{preset: llama-3-8b, num_hidden_layers: 2, hidden_size: 8, intermediate_size: 12, num_attention_heads: 8, "
    "num_key_value_heads: 2, head_dim: 2, vocab_size: 50}";

class WeightRefresh : public ::testing::Test {
 protected:
  WeightRefresh() {
    const Value model = parse_document(kModel, {});
    std::vector<TensorInMemory> tensors;
    float next = 1;
    for (const Tensor& tensor : read_model_weights(Field(model)).tensors) {
      Floats& values = weights[tensor.name] = Floats(elements(tensor.shape));
      std::iota(values.begin(), values.end(), next);
      next = values.back() + 1;
      tensors.push_back({tensor.name, DType::kFloat32, tensor.shape, values.data()});
    }
    write_safetensors(folder / "model.safetensors", tensors);
  }

  void run(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(),
                     {"run", std::string("model=") + kModel, "--backend", "cpu", "--check", "--iters", "1"});
    const Finished finished = run_meshwright(arguments);
    ASSERT_EQ(finished.status, 0) << finished.out << finished.err;
  }

  Floats dumped(const std::string& dump, Rank rank, const std::string& name) const {
    const Checkpoint file = open_checkpoint(fmt::format("{}/rank{}.safetensors", folder / dump, rank));
    const StoredTensor& stored = file.tensor(name);
    Floats values(elements(stored.shape));
    CheckpointReader(file).read(stored, whole_region(stored.shape), DType::kFloat32, values.data());
    return values;
  }

  /// Ranges of rows of the second layer's weights, one after another.
  Floats rows(const std::vector<std::tuple<std::string, std::ptrdiff_t, std::ptrdiff_t>>& ranges) {
    Floats joined;
    for (const auto& [module, first, end] : ranges) {
      const Floats& values = weights.at("model.layers.1." + module + "_proj.weight");
      joined.insert(joined.end(), values.begin() + first * kHidden, values.begin() + end * kHidden);
    }
    return joined;
  }

  TemporaryFolder folder;
  std::map<std::string, Floats> weights;
};

TEST_F(WeightRefresh, FusedWeightsHaveTheirFrameworksOrderAndComeBackWhole) {
  const std::string megatron = "{layout: megatron, parallel: {pp: 2}}", vllm = "{layout: vllm, parallel: {tp: 4}}";
  run({"weights=" + folder / "model.safetensors", "src={layout: fsdp2, parallel: {dp: 3}}", "dst=" + megatron, "--dump",
       folder / "megatron"});
  EXPECT_EQ(dumped("megatron", 1, "decoder.layers.0.self_attention.linear_qkv.weight"), rows({{"self_attn.q", 0, 8},
                                                                                              {"self_attn.k", 0, 2},
                                                                                              {"self_attn.v", 0, 2},
                                                                                              {"self_attn.q", 8, 16},
                                                                                              {"self_attn.k", 2, 4},
                                                                                              {"self_attn.v", 2, 4}}));
  Floats padded = weights["lm_head.weight"];
  padded.resize(std::size_t{128} * kHidden);
  EXPECT_EQ(dumped("megatron", 1, "output_layer.weight"), padded);

  run({"dtype=float32", "src=" + megatron, "dst=" + vllm, "--input", folder / "megatron", "--dump", folder / "vllm"});
  EXPECT_EQ(dumped("vllm", 3, "model.layers.1.self_attn.qkv_proj.weight"),
            rows({{"self_attn.q", 12, 16}, {"self_attn.k", 2, 4}, {"self_attn.v", 2, 4}}));
  EXPECT_EQ(dumped("vllm", 1, "model.layers.1.mlp.gate_up_proj.weight"), rows({{"mlp.gate", 3, 6}, {"mlp.up", 3, 6}}));

  run({"dtype=float32", "src=" + vllm, "dst={layout: hf}", "--input", folder / "vllm", "--dump", folder / "hf"});
  for (const auto& [name, values] : weights) EXPECT_EQ(dumped("hf", 0, name), values) << name;
}

}  // namespace
}  // namespace meshwright::testing
