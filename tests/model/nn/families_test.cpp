#include <gtest/gtest.h>

#include <set>

#include "model/base/document.h"
#include "model/nn/config/family.h"
#include "model/nn/modules/attention_core.h"
#include "model/nn/modules/head.h"
#include "model/plan/verify.h"
#include "sim/predict/planning.h"
#include "tests/support/errors.h"

namespace meshwright {
namespace {

using ::testing::Contains;
using testing::error_of;
using ::testing::IsEmpty;
using testing::Mentions;

Value yaml(const std::string& text) { return parse_document(text, {.name = "job.yaml"}); }

Network read(const std::string& text) {
  const Value model = yaml(text);
  return read_network(Field(model, "model"));
}

std::vector<Value> small_models() {
  const Value listed = load_document("tests/model/nn/small_models.yaml");
  std::vector<Value> models;
  for (const Value& parts : listed["models"].items()) {
    Value& model = models.emplace_back(listed["common"]);
    for (const Value& part : parts.items()) model.merge(part);
  }
  return models;
}

TEST(Families, EachHasASmallModel) {
  std::set<std::string> types;
  for (const Value& model : small_models()) types.insert(model["model_type"].text());
  for (const nn::Family& family : nn::families()) EXPECT_THAT(types, Contains(std::string(family.types.front())));
}

TEST(Families, EachPlansAndVerifiesUnderEveryKindOfParallelism) {
  const std::vector<std::string> layouts = {
      "{parallel: {tp: 2}, recompute: selective, attention: unfused}",
      "{parallel: {tp: 2, dp: 2, zero: 1, sequence_parallel: true}, optimizer: {kind: muon, moments: bf16}}",
      "{parallel: {pp: 2}, pipeline: {schedule: zb-h1}, recompute: full}",
      "{parallel: {dp: 2, zero: 3}, batch: {documents: 5}}",
      "{parallel: {cp: 2}}",
      "{parallel: {tp: 2}, lora: {targets: [all-linear], base: nf4}}",
      "{parallel: {dp: 2, ep: 2, zero: 1}}",
      "{parallel: {tp: 2, pp: 2, sequence_parallel: true}, mtp: 2}"};
  for (const Value& model : small_models()) {
    const Network network = read_network(Field(model, "model"));
    for (const std::string& layout : layouts) {
      SCOPED_TRACE(to_json(model) + layout);
      Value job = Value::map({{"model", model}, {"batch", yaml("{global: 4, seq: 16}")}, {"framework", "meshwright"}});
      job.merge(yaml(layout));
      const std::string error = error_of([&] { EXPECT_EQ(find_fault(plan_on_cluster(job).plan), std::nullopt); });
      if (job["parallel"].contains("ep") && network.experts() == 0) {
        EXPECT_THAT(error, Mentions("no experts"));
      } else if (job.contains("mtp") && network.find<nn::LanguageHead>() == nullptr) {
        EXPECT_THAT(error, Mentions("mtp", "its own head"));
      } else {
        EXPECT_EQ(error, "(no error)");
      }
    }
  }
}

TEST(Families, SetMasksBlockByBlock) {
  const auto masks = [](const std::string& model, std::int64_t nn::Mask::*limit) {
    std::vector<std::int64_t> all;
    for (const Layer& layer : read(model).layers) {
      if (layer.is_block()) all.push_back(layer.find<nn::AttentionCore>()->mask.*limit);
    }
    return all;
  };
  using List = std::vector<std::int64_t>;
  EXPECT_EQ(masks("{preset: gemma-3-27b, num_hidden_layers: 7}", &nn::Mask::window),
            (List{1024, 1024, 1024, 1024, 1024, 0, 1024}));
  EXPECT_EQ(masks("{preset: gpt-oss-20b, num_hidden_layers: 3}", &nn::Mask::window), (List{128, 0, 128}));
  EXPECT_EQ(masks("{preset: llama-4-scout, num_hidden_layers: 4}", &nn::Mask::chunk), (List{8192, 8192, 8192, 0}));
  EXPECT_EQ(masks("{preset: glm-5, num_hidden_layers: 1}", &nn::Mask::top_keys), (List{2048}));
  EXPECT_EQ(masks("{preset: gemma-2-9b, num_hidden_layers: 2, layer_types: [full_attention, sliding_attention]}",
                  &nn::Mask::window),
            (List{0, 4096}));
}

TEST(Families, ARewardModelHasOneScoreInPlaceOfTheVocabulary) {
  EXPECT_EQ(
      read("{preset: llama-3-8b, architectures: [LlamaForSequenceClassification], num_labels: 1}").parameter_count(),
      read("llama-3-8b").parameter_count() - (128256 - 1) * 4096);
}

TEST(Families, AVisionLanguageConfigGivesItsLanguageModel) {
  const Network network = read(
      "{transformers_version: 5, model_type: gemma3, vision_config: {hidden_size: 8}, quantization_config: {bits: 4},"
      " text_config: {model_type: gemma3_text, num_hidden_layers: 2}}");
  EXPECT_EQ(network.blocks(), 2);
  EXPECT_THAT(network.notes, Contains(Mentions("tower is left out")));
  EXPECT_THAT(network.notes, Contains(Mentions("quantised")));
  EXPECT_THAT(network.notes, Contains(Mentions("defaults", "vocab_size 262208")));
}

TEST(Families, NoKeyIsIgnoredInSilence) {
  EXPECT_THAT(read("{preset: llama-3-8b, num_local_experts: 8}").notes,
              Contains(Mentions("change nothing", "num_local_experts")));
  EXPECT_EQ(read("{preset: gemma-3-27b, text_config: {num_hidden_layers: 2}}").blocks(), 2);
  EXPECT_THAT(read("{preset: gpt-oss-20b, num_hidden_layers: 3, layer_types: [sliding, full_attention]}").notes,
              ::testing::AllOf(Contains(Mentions("'sliding'", "full_attention")), Contains(Mentions("2 of the 3"))));
  EXPECT_THAT(error_of([] { read("{preset: llama-3-8b, tie_word_embedings: false}"); }),
              Mentions("did you mean", "tie_word_embeddings"));
  EXPECT_THAT(read("{preset: mistral-7b, attention_bias: false, bos_token_id: 1}").notes, IsEmpty());
  EXPECT_THAT(read("{architectures: [LlamaForCausalLM], model_type: llama, sliding_window: 8, use_cache: true}").notes,
              Contains(Mentions("does not model", ": sliding_window.")));
  // A typed spelling goes before the preset's.
  EXPECT_EQ(read("{preset: qwen3-30b-a3b, num_local_experts: 16}").experts(), 16);
}

TEST(Families, AnUnknownTypeNamesAnOverrideThatWorks) {
  const std::string keys = "vocab_size: 96, hidden_size: 64, num_hidden_layers: 2, num_attention_heads: 4, ";
  EXPECT_THAT(error_of([&] { read("{" + keys + "intermediate_size: 80, model_type: exotic}"); }),
              Mentions("unknown type 'exotic'", "model.model_type=llama"));
  EXPECT_THAT(
      error_of([&] { read("{" + keys + "intermediate_size: 80, linear_num_key_heads: 4, model_type: qwen4}"); }),
      Mentions("model.model_type=qwen3_"));
}

}  // namespace
}  // namespace meshwright
