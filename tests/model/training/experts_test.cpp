#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "model/nn/modules/dispatch.h"
#include "model/plan/flatten.h"
#include "model/plan/memory.h"
#include "model/plan/traffic.h"
#include "model/plan/verify.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "tests/model/training/random_job.h"

namespace meshwright::testing {
namespace {

// Two blocks, and one microbatch a rank, in bf16.
constexpr double kBlocks = 2, kHidden = 1024, kSeq = 4096, kExperts = 64, kChosen = 4, kWidth = 512,
                 kKeysAndValues = 2 * 4 * 128;
const std::string kModel =
    "{model_type: qwen3_moe, num_hidden_layers: 2, hidden_size: 1024, num_attention_heads: 16, "
    "num_key_value_heads: 4, head_dim: 128, num_experts: 64, num_experts_per_tok: 4, moe_intermediate_size: 512, "
    "vocab_size: 1000}";

Value job_of(const std::string& keys) {
  Value job =
      yaml("{kind: train, cluster: dgx-h100, framework: meshwright, batch: {seq: 4096}, model: " + kModel + "}");
  job.merge(yaml(keys));
  return job;
}

Plan planned(const std::string& keys) {
  Plan plan = plan_on_cluster(job_of(keys)).plan;
  EXPECT_EQ(find_fault(plan), std::nullopt) << keys;
  return plan;
}

Value predicted(const std::string& keys) {
  const Planned made = plan_on_cluster(job_of(keys));
  return to_value(predict(made.plan, made.cluster, {.trace = false}));
}

double peak(const std::string& keys) {
  return static_cast<double>(peak_memory(planned(keys).programs[0])[BufferKind::kActivation]);
}

/// What rank 0 receives on groups of that name, in elements of 16 bits, or with `all` in any type.
double received(const Plan& plan, std::string_view group, bool all = false) {
  double bytes = 0;
  for (const ExecutedOp& executed : executed_ops(plan.program_of(0))) {
    if (const auto* op = std::get_if<Collective>(&executed.op->action);
        op != nullptr && plan.groups[op->group].name == group && (all || size_of(op->dtype) == 2))
      bytes += static_cast<double>(received_bytes(*op, std::ssize(plan.groups[op->group].lists.front()), 0));
    if (const auto* op = std::get_if<Exchange>(&executed.op->action);
        op != nullptr && plan.groups[op->group].name == group)
      bytes += static_cast<double>(op->receives.at(0).bytes);
  }
  return bytes;
}

/// The copies of a token that cross to another rank: there and back, in both passes.
double copies_sent(const std::string& keys) {
  return received(planned(keys), "ep") / (4 * kBlocks * kSeq * kHidden * 2);
}

/// Of `bins` equal bins of experts.
double reached(double bins) {
  double missed = 1;
  for (int i = 0; i < kChosen; ++i) missed *= (kExperts - kExperts / bins - i) / (kExperts - i);
  return bins * (1 - missed);
}

double attention_flops(const Plan& plan) {
  double flops = 0;
  for (const ExecutedOp& executed : executed_ops(plan.program_of(0))) {
    const auto* kernel = std::get_if<Kernel>(&executed.op->action);
    if (kernel != nullptr && kernel->work.kind == Work::Kind::kAttention) flops += kernel->work.flops;
  }
  return flops;
}

/// What the forward pass leaves on the device for the backward pass.
double kept(const std::string& keys, Space space = Space::kDevice) {
  double bytes = 0;
  const Plan plan = planned(keys);
  for (const Buffer& buffer : plan.programs[0].buffers) {
    const bool arena = buffer.name == "saved" || (buffer.name == "offloaded" && space == Space::kHost);
    if (arena && buffer.lifetime == Lifetime::kTransient && buffer.space == space)
      bytes += static_cast<double>(buffer.bytes);
  }
  return bytes;
}

TEST(Dispatchers, MoveTheBytesOfTheirClosedForms) {
  const std::string layout = "parallel: {dp: 32, ep: 32}, ";
  EXPECT_NEAR(copies_sent("{" + layout + "moe: {dispatcher: alltoall}}"), kChosen * 31 / 32, 1e-4);
  EXPECT_NEAR(copies_sent("{" + layout + "moe: {imbalance: 1.5}}"), 1.5 * kChosen * 31 / 32, 1e-4);
  EXPECT_NEAR(copies_sent("{" + layout + "moe: {routing: drop_and_pad, capacity: 2}}"), 2 * kChosen * 31 / 32, 1e-4);
  const double by_node = reached(4) * 3 / 4 + reached(32) * 7 / 8;
  EXPECT_NEAR(copies_sent("{" + layout + "moe: {dispatcher: deepep}}"), by_node, 1e-4);
  EXPECT_NEAR(copies_sent("{" + layout + "moe: {dispatcher: hybridep}}"), by_node, 1e-4);
  EXPECT_NEAR(copies_sent("{" + layout + "cluster: gb200-nvl72, moe: {dispatcher: hybridep}}"), reached(32) * 31 / 32,
              1e-4);
  EXPECT_NEAR(copies_sent("{" + layout +
                          "recompute: {modules: [moe]}, framework: {preset: meshwright, recompute_whole: true}}"),
              1.5 * kChosen * 31 / 32, 1e-4);
}

TEST(Dispatchers, ExpectAsManyNodesAsGroupLimitedTokensReach) {
  const nn::Routing routing{.experts = 64, .per_token = 4, .groups = 8, .groups_per_token = 3};
  Random random(1);
  std::vector<int> groups = {0, 1, 2, 3, 4, 5, 6, 7};
  for (const int span : {2, 8, 32}) {
    constexpr int kTokens = 4000;
    double total = 0;
    for (int token = 0; token < kTokens; ++token) {
      std::shuffle(groups.begin(), groups.end(), random.engine());
      std::set<int> experts, bins;
      while (experts.size() < 4) experts.insert(8 * groups[random.between(0, 2)] + random.between(0, 7));
      for (const int expert : experts) bins.insert(expert / span);
      total += static_cast<double>(bins.size());
    }
    EXPECT_NEAR(nn::bins_reached(routing, span), total / kTokens, 0.03) << span;
  }
}

// The experts' matmuls outlast an all-to-all, and attention does not, so about every other one is hidden.
TEST(Dispatchers, OverlapHidesAllToAllsBehindTheOtherMicrobatch) {
  const std::string keys =
      "batch: {global: 256}, parallel: {dp: 16, ep: 16}, model: {num_hidden_layers: 4, moe_intermediate_size: 4096}";
  const Value apart = predicted("{" + keys + "}"), together = predicted("{" + keys + ", moe: {overlap: true}}");
  const double exposed = apart["breakdown"]["ep"].number();
  EXPECT_LT(together["time_s"].number(), apart["time_s"].number() - exposed / 3);
  EXPECT_GT(together["time_s"].number(), apart["breakdown"]["compute"].number());
}

TEST(ContextParallelism, MovesTheBytesOfItsClosedForms) {
  const auto rows = [](const std::string& keys) {
    return received(planned(keys), "cp", true) / (kBlocks * kKeysAndValues * 2);
  };
  // Keys and values go round twice, and their gradient once.
  EXPECT_EQ(rows("{parallel: {cp: 4}}"), 3 * kSeq * 3 / 4);
  EXPECT_EQ(rows("{parallel: {cp: 4, cp_comm: all_gather}}"), 3 * kSeq * 3 / 4);
  // Queries and outputs are each twice as wide as keys and values together. With cp 8, two ranks take each key head.
  EXPECT_EQ(rows("{parallel: {cp: 4, cp_comm: all_to_all}}"), 2 * (2 + 2 + 1) * kSeq / 4 * 3 / 4);
  EXPECT_EQ(rows("{parallel: {cp: 8, cp_comm: all_to_all}}"), 2 * (2 + 2 + 2) * kSeq / 8 * 7 / 8);
  // Each of a rank's two chunks needs only the end of its neighbour.
  EXPECT_EQ(rows("{parallel: {cp: 4}, model: {use_sliding_window: true, sliding_window: 129}}"), 3 * 2 * 128);
  EXPECT_EQ(rows("{parallel: {cp: 4}, batch: {documents: 1024}}"), 3 * 2 * 512);
  EXPECT_EQ(rows("{parallel: {cp: 4, cp_comm: all_gather}, batch: {documents: 256}}"), 0);
}

TEST(ContextParallelism, SharesTheWorkEvenly) {
  for (const std::string batch : {"{}", "{documents: 512}"}) {
    const double whole = attention_flops(planned("{batch: " + batch + "}"));
    for (const char* comm : {"ring", "all_gather", "all_to_all"})
      EXPECT_NEAR(
          attention_flops(planned(fmt::format("{{batch: {}, parallel: {{cp: 4, cp_comm: {}}}}}", batch, comm))) / whole,
          0.25, 1e-9)
          << comm;
  }
}

TEST(Activations, EachChoiceFreesWhatItNames) {
  const double all = kept("{}"), copies = kBlocks * kSeq * kChosen;
  EXPECT_EQ(all - kept("{recompute: {modules: [moe_act]}}"), copies * 2 * kWidth);
  EXPECT_EQ(all - kept("{recompute: {modules: [layernorm]}}"), kBlocks * 2 * kSeq * 2 * kHidden);
  // The rest is the router's.
  EXPECT_NEAR((all - kept("{recompute: {modules: [moe]}}")) / copies, 2 * kHidden + 6 * kWidth, 100);
  EXPECT_NEAR((kept("{precision: fp8}") - kept("{precision: fp8, recompute: {modules: [moe]}}")) / copies,
              kHidden + 5 * kWidth, 150);
  EXPECT_EQ(kept("{parallel: {offload_activations: {modules: [expert_fc1, moe_act]}}}", Space::kHost),
            copies * (2 * kHidden + 4 * kWidth));
  const std::string one_layer = "{parallel: {offload_activations: {layers: 1}}}";
  EXPECT_EQ(all - kept(one_layer), kept(one_layer, Space::kHost));
  EXPECT_GT(kept(one_layer, Space::kHost), all / 3);
}

TEST(Activations, FusedAndChunkedLossesHoldFewerLogits) {
  const auto logits = [](const std::string& loss) {
    return peak("{model: {vocab_size: 1000000}, loss: " + loss + "}") / (kSeq * 1e6 * 2);
  };
  EXPECT_NEAR(logits("plain") - logits("fused"), 1, 0.01);
  EXPECT_NEAR(logits("plain") - logits("chunked"), 2 - 2.0 / 8, 0.01);
}

}  // namespace
}  // namespace meshwright::testing
