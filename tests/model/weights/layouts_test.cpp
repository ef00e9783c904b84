#include <gmock/gmock.h>

#include "model/base/document.h"
#include "model/base/text.h"
#include "model/plan/serialize.h"
#include "model/plan/traffic.h"
#include "model/plan/verify.h"
#include "model/reshard/description.h"
#include "model/reshard/planner.h"
#include "model/weights/reshard_job.h"
#include "sim/predict/planning.h"
#include "tests/support/errors.h"

namespace meshwright::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Value job_of(const std::string& model, const std::string& src, const std::string& dst, const std::string& more = "") {
  return parse_document(fmt::format("{{model: {}, src: {{{}}}, dst: {{{}}}, {}}}", model, src, dst, more), {});
}

/// "name [shape]" of the rank's local tensors whose names hold `part`.
std::vector<std::string> locals_of(const std::string& model, const std::string& layout, Rank rank,
                                   const std::string& part) {
  const Value keys = job_of(model, "layout: hf", layout);
  std::vector<std::string> found;
  for (const LocalTensor& local : read_reshard_job(Field(keys)).dst.locals) {
    if (local.rank == rank && local.name.find(part) != std::string::npos)
      found.push_back(local.name + " " + format_shape(local.shape));
  }
  return found;
}

TEST(ModelLayouts, AnyTwoVerify) {
  const std::string sizes =
      "num_hidden_layers: 5, hidden_size: 16, intermediate_size: 24, num_attention_heads: 4, vocab_size: 70";
  const std::string grouped = sizes + ", num_key_value_heads: 2, head_dim: 4";
  const std::vector<std::string> anywhere = {"layout: hf", "layout: fsdp2, parallel: {dp: 6, shard: 3}",
                                             "layout: megatron, parallel: {tp: 4, pp: 2}, pipeline: {chunks: 2}",
                                             "layout: vllm, parallel: {tp: 4, pp: 3}, ranks: 2-13"};
  const std::vector<std::string> dense = {"layout: meshwright, parallel: {dp: 3, tp: 2, pp: 2, zero: 3}"};
  const std::vector<std::string> routed = {"layout: megatron, parallel: {dp: 2, tp: 2, ep: 4, etp: 1}",
                                           "layout: vllm, parallel: {dp: 3, ep: 3}, engines: 2",
                                           "layout: sglang, parallel: {tp: 4, dp: 2, ep: 2}"};
  const std::string experts = ", moe_intermediate_size: 8, num_experts_per_tok: 2, ";
  for (auto [model, layouts] : std::vector<std::pair<std::string, std::vector<std::string>>>{
           {"preset: qwen2.5-7b, tie_word_embeddings: true, " + grouped, dense},
           {"preset: qwen3-30b-a3b" + experts + "num_experts: 4, " + grouped, routed},
           {"preset: deepseek-v3" + experts + "n_routed_experts: 4, n_group: 1, topk_group: 1, " +
                "num_key_value_heads: 4, q_lora_rank: 8, kv_lora_rank: 8, " + sizes,
            routed},
       }) {
    layouts.insert(layouts.end(), anywhere.begin(), anywhere.end());
    for (const std::string& src : layouts) {
      for (const std::string& dst : layouts) {
        const Verdict verdict = verify(plan_on_cluster(job_of("{" + model + "}", src, dst, "strategy: direct")).plan);
        EXPECT_TRUE(verdict.values_proved) << src << " to " << dst << ": " << verdict.fault.value_or("");
      }
    }
  }
}

TEST(ModelLayouts, HaveTheirFrameworksNamesAndShapes) {
  EXPECT_THAT(locals_of("llama-3-8b", "layout: vllm, parallel: {tp: 16}", 3, "layers.0.self_attn"),
              ElementsAre("model.layers.0.self_attn.qkv_proj.weight [512, 4096]",
                          "model.layers.0.self_attn.o_proj.weight [4096, 256]"));
  EXPECT_THAT(locals_of("mixtral-8x7b", "layout: vllm, parallel: {dp: 2, tp: 2}", 3, "layers.0.block_sparse_moe.exp"),
              ElementsAre("model.layers.0.block_sparse_moe.experts.routed_experts.w13_weight [8, 7168, 4096]",
                          "model.layers.0.block_sparse_moe.experts.routed_experts.w2_weight [8, 4096, 3584]"));
  EXPECT_THAT(locals_of("mixtral-8x7b", "layout: sglang, parallel: {tp: 4, ep: 2}", 3, "layers.0.block_sparse_moe.exp"),
              ElementsAre("model.layers.0.block_sparse_moe.experts.w13_weight [4, 14336, 4096]",
                          "model.layers.0.block_sparse_moe.experts.w2_weight [4, 4096, 7168]"));
  EXPECT_THAT(
      locals_of("mixtral-8x7b", "layout: fsdp2, parallel: {dp: 4}", 3, "layers.0.mlp"),
      ElementsAre("model.layers.0.mlp.experts.gate_up_proj [2, 28672, 4096]",
                  "model.layers.0.mlp.experts.down_proj [2, 4096, 14336]", "model.layers.0.mlp.gate.weight [2, 4096]"));
  EXPECT_THAT(locals_of("llama-3-8b", "layout: megatron, parallel: {tp: 8}", 7, "embedding"),
              ElementsAre("embedding.word_embeddings.weight [16128, 4096]"));
  EXPECT_THAT(
      locals_of("llama-3-8b", "layout: megatron, parallel: {tp: 16}", 7, "layers.0.self_attention.linear_qkv.w"),
      ElementsAre("decoder.layers.0.self_attention.linear_qkv.weight [384, 4096]"));
  EXPECT_THAT(locals_of("llama-3.2-1b", "layout: megatron, parallel: {pp: 2}", 1, "output"),
              ElementsAre("output_layer.weight [128256, 2048]"));
  EXPECT_THAT(locals_of("{preset: deepseek-v3, num_hidden_layers: 4}", "layout: megatron", 0, "bias"),
              ElementsAre("decoder.layers.3.mlp.router.expert_bias [256]"));
}

TEST(ModelLayouts, StagesFollowEachFrameworksRule) {
  const auto layers = [](const std::string& layout) {
    Shape counts;
    for (Rank rank = 0; rank < 3; ++rank)
      counts.push_back(std::ssize(locals_of("llama-3-8b", layout + ", parallel: {pp: 3}", rank, "proj.weight")));
    return counts;
  };
  EXPECT_THAT(layers("layout: vllm"), ElementsAre(4 * 11, 4 * 11, 4 * 10));
  EXPECT_THAT(layers("layout: sglang"), ElementsAre(4 * 10, 4 * 11, 4 * 11));
  EXPECT_THAT(layers("layout: megatron"), ElementsAre(11, 11, 10));
  EXPECT_THAT(layers("layout: megatron, pipeline: {layers: [1, 2, 3, 9, 9, 8]}"), ElementsAre(10, 11, 11));
  EXPECT_THAT(locals_of("llama-3-8b", "layout: megatron, parallel: {pp: 2}, pipeline: {chunks: 2}", 1, "final"),
              ElementsAre("model1.decoder.final_layernorm.weight [4096]"));
}

TEST(ModelLayouts, IndependentEnginesEachHoldTheWholeModel) {
  const auto gibibytes = [](const std::string& dst) {
    const Plan plan = plan_on_cluster(job_of("qwen3-30b-a3b", "layout: hf, ranks: 16", dst, "strategy: direct")).plan;
    return static_cast<double>(most_received_bytes(plan)) / (1 << 30);
  };
  // The first is what NVIDIA-NeMo/RL#2971 reports.
  EXPECT_NEAR(gibibytes("layout: vllm, parallel: {tp: 4}, engines: 4"), 14.2, 0.1);
  EXPECT_NEAR(gibibytes("layout: vllm, parallel: {tp: 4, dp: 4}"), 4.1, 0.1);
}

TEST(ModelLayouts, Fp8IsForLinearLayersAndTheirScalesGoWithThem) {
  const std::string model = "{preset: llama-3-8b, num_hidden_layers: 2}", vllm = "layout: vllm, parallel: {tp: 2}";
  const Value keys = job_of(model, "layout: fsdp2, parallel: {dp: 3}, dtype: float8_e4m3", vllm);
  const ReshardJob job = read_reshard_job(Field(keys));
  std::vector<std::string> held;
  for (const LocalTensor& local : job.dst.locals) {
    if (local.rank == 1 &&
        (glob_matches("*.0.*qkv*", local.name) || glob_matches("*.norm.*", local.name) || local.name.starts_with("lm")))
      held.push_back(fmt::format("{} {}", name_of(local.dtype), format_shape(local.shape)));
  }
  EXPECT_THAT(held,
              ElementsAre("float8_e4m3 [3072, 4096]", "float32 [24, 32]", "bfloat16 [4096]", "bfloat16 [64128, 4096]"));
  EXPECT_THAT(job.timed_only, IsEmpty());
  const Value narrowed = job_of(model, "layout: hf", vllm + ", dtype: float8_e4m3");
  EXPECT_THAT(read_reshard_job(Field(narrowed)).timed_only, HasSubstr("scales"));
}

TEST(Series, APlanOfIdenticalLayersMovesTheSameBytesAndHardlyGrowsWithThem) {
  const auto job = [](int layers) {
    return job_of(fmt::format("{{preset: llama-3-8b, num_hidden_layers: {}}}", layers),
                  "layout: fsdp2, parallel: {dp: 8}", "layout: vllm, parallel: {tp: 4}, ranks: 8-11",
                  "strategy: direct");
  };
  const Planned few = plan_on_cluster(job(4)), many = plan_on_cluster(job(32));
  EXPECT_EQ(many.plan.program_of(8).bindings.size(), few.plan.program_of(8).bindings.size());
  EXPECT_EQ(many.plan.program_of(8).ops().size(), few.plan.program_of(8).ops().size() + 28);

  const Value keys = job(32);
  const SimulatedCost cost(many.cluster);
  const Plan spelled = plan_moves(read_reshard_job(Field(keys)), {many.cluster, cost});
  EXPECT_THAT(spelled.series, IsEmpty());
  EXPECT_EQ(received_bytes(many.plan), received_bytes(spelled));
  EXPECT_EQ(many.plan.description.get<ReshardDescription>().lower_bound_bytes,
            spelled.description.get<ReshardDescription>().lower_bound_bytes);
  EXPECT_NEAR(cost.step_seconds(many.plan) / cost.step_seconds(spelled), 1, 0.1);
  EXPECT_EQ(plan_hash(plan_from_json(plan_to_json(many.plan), {})), plan_hash(many.plan));
}

TEST(Series, TheVerifierFollowsEachMember) {
  Plan plan =
      plan_on_cluster(job_of("{preset: llama-3-8b, num_hidden_layers: 3, hidden_size: 64, intermediate_size: 8, "
                             "vocab_size: 8}",
                             "layout: fsdp2, parallel: {dp: 2}", "layout: hf"))
          .plan;
  ASSERT_TRUE(verify(plan).values_proved);
  std::swap(plan.series[0].tensor_steps[1], plan.series[0].tensor_steps[2]);
  EXPECT_NE(verify(plan).fault, std::nullopt);
  plan.series[0].tensor_steps[2] = 1000;
  EXPECT_THAT(verify(plan).fault.value_or(""), HasSubstr("no tensor"));
}

}  // namespace
}  // namespace meshwright::testing
