#include "model/nn/network.h"

#include <gtest/gtest.h>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/nn/modules/attention.h"
#include "model/nn/modules/moe.h"
#include "model/nn/modules/opaque.h"
#include "model/nn/modules/rotary.h"
#include "tests/support/temporary_folder.h"

namespace meshwright {
namespace {

Network read(const std::string& text) {
  const Value model = parse_document(text, {.name = "job.yaml"});
  return read_network(Field(model, "model"));
}

std::string refusal(const std::string& text) {
  try {
    read(text);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

// As the transformers library counts them.
TEST(Network, PresetsHaveThePublishedParameterCounts) {
  const std::vector<std::pair<std::string, std::int64_t>> counts = {{"llama-2-7b", 6738415616},
                                                                    {"llama-3-8b", 8030261248},
                                                                    {"llama-3-70b", 70553706496},
                                                                    {"llama-3.2-1b", 1235814400},
                                                                    {"llama-3.1-405b", 405853388800},
                                                                    {"mistral-7b", 7248023552},
                                                                    {"mixtral-8x7b", 46702792704},
                                                                    {"qwen2.5-7b", 7615616512},
                                                                    {"qwen3-32b", 32762123264},
                                                                    {"qwen3-30b-a3b", 30532122624},
                                                                    {"gpt2", 124439808},
                                                                    {"deepseek-v3", 671026404352},
                                                                    {"deepseek-v2-lite", 15706484224},
                                                                    {"deepseek-v3.2", 671877929216},
                                                                    {"kimi-k2", 1026408209408},
                                                                    {"glm-5", 743911199232},
                                                                    {"minimax-m2.5", 228689748992},
                                                                    {"gemma-2-9b", 9241705984},
                                                                    {"gemma-3-27b", 27009346304},
                                                                    {"gemma-4-26b-a4b", 25233141760},
                                                                    {"gpt-oss-20b", 20914757184},
                                                                    {"gpt-oss-120b", 116829156672},
                                                                    {"llama-4-scout", 107769861120},
                                                                    {"nemotron-3-nano-30b", 31577937344},
                                                                    {"olmo-3.1-32b", 32233522176},
                                                                    {"phi-4", 14659507200},
                                                                    {"qwen3-8b", 8190735360},
                                                                    {"qwen3-235b-a22b", 235093634560},
                                                                    {"qwen3-next-80b", 79674391296},
                                                                    {"qwen3.5-27b", 26895998464},
                                                                    {"qwen3.5-35b-a3b", 34660610688}};
  EXPECT_EQ(bundled_names("models").size(), counts.size());
  for (const auto& [name, count] : counts) {
    EXPECT_EQ(read(name).parameter_count(), count) << name;
    EXPECT_EQ(read(name).notes, std::vector<std::string>{}) << name;
  }
  EXPECT_NEAR(static_cast<double>(read("mixtral-8x7b").active_parameter_count()), 12.9e9, 0.05e9);
}

TEST(Network, ParametersHaveCheckpointNamesAndShapes) {
  const Network deepseek = read("deepseek-v3");
  EXPECT_EQ(deepseek.layers[4].find<nn::Moe>(), nullptr);
  const Layer& block = deepseek.layers[5];
  const Parameter& down = block.find<nn::Moe>()->down;
  EXPECT_EQ(block.full_name(down, 7), "model.layers.3.mlp.experts.7.down_proj.weight");
  EXPECT_EQ(down.shape, (Shape{7168, 2048}));
  EXPECT_EQ(read("gpt2").layers[2].find<nn::Attention>()->inputs.front().weight.shape, (Shape{768, 2304}));
}

TEST(Network, ReadsAFolderAndLaysOverridesOverIt) {
  const testing::TemporaryFolder folder;
  folder.write("config.json", R"({"model_type": "mistral", "num_hidden_layers": 2, "hidden_size": 64, "top_k": 50,
      "intermediate_size": 96, "num_attention_heads": 8, "vocab_size": 10, "sliding_window": 16,
      "rope_parameters": {"rope_theta": 500, "rope_type": "linear", "factor": 2}})");
  const Network network = read("{preset: " + folder.path() + ", num_hidden_layers: 3}");
  EXPECT_EQ(network.layers.size(), 7U);
  EXPECT_EQ(network.layers[2].find<nn::AttentionCore>()->mask.window, 16);
  const nn::Rope& rope = network.find<nn::Rotary>()->rope;
  EXPECT_EQ(rope.theta, 500);
  EXPECT_EQ(rope.scaling, "linear");
  EXPECT_EQ(read("mistral-7b").layers[2].find<nn::AttentionCore>()->mask.window, 0);
}

TEST(Network, ReadsLayersOneByOne) {
  const Network network = read(R"(layers:
    - {name: mask, output: [micro, 1, seq, seq], dtype: bool}
    - {name: blocks, repeat: 24, reads: [mask], parameters: 50e6, forward: 2ms, output: [micro, seq, 2048]})");
  EXPECT_EQ(network.parameter_count(), 1'200'000'000);
  EXPECT_TRUE(network.layers[0].aside);
  EXPECT_EQ(network.find_layer("blocks.11"), 12);
  EXPECT_EQ(network.layers[12].output_shape(2, 128), (Shape{2, 128, 2048}));
  EXPECT_DOUBLE_EQ(network.layers[12].find<nn::Opaque>()->costs.seconds[2], 2e-3);
}

TEST(Network, RefusalsNameTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"lama-3-8b", "llama-3-8b"},
      {"{model_type: bert}", "layer by layer"},
      {"{preset: llama-3-8b, hiden_size: 8}", "hidden_size"},
      {"{preset: llama-3-8b, num_attention_heads: 12}", "not a multiple of num_key_value_heads"},
      {"{preset: mixtral-8x7b, num_experts_per_tok: 9}", "9 of 8 experts"},
      {"{preset: gpt2, n_layer: 1e9}", "limit"},
      {"{preset: gpt2, layers: 4}", "num_hidden_layers"},
      {"{layers: [{name: a, output: [4]}, {name: a}]}", "two layers"},
      {"{layers: [{name: mask, output: [4]}, {name: b, reads: masc}]}", "did you mean"}};
  for (const auto& [text, cause] : cases) EXPECT_NE(refusal(text).find(cause), std::string::npos) << refusal(text);
}

}  // namespace
}  // namespace meshwright
