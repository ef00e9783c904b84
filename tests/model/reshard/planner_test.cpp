#include <gmock/gmock.h>

#include "model/base/document.h"
#include "model/base/text.h"
#include "model/plan/traffic.h"
#include "model/plan/verify.h"
#include "model/weights/reshard_job.h"
#include "model/weights/shards.h"
#include "sim/predict/planning.h"

namespace meshwright {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr std::int64_t kMiB = 1 << 20;

Planned planned(const std::string& keys) { return plan_on_cluster(parse_document("{" + keys + "}", {"job.yaml"})); }

Plan verified(const std::string& keys) {
  Plan plan = planned(keys).plan;
  EXPECT_EQ(find_fault(plan), std::nullopt) << keys;
  return plan;
}

double seconds(const std::string& keys) {
  const Planned result = planned(keys);
  return SimulatedCost(result.cluster).step_seconds(result.plan);
}

std::string refusal(const std::string& keys) {
  try {
    planned(keys);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

std::vector<std::string_view> ops_of(const Plan& plan, Rank rank = 0) {
  std::vector<std::string_view> kinds;
  for (const Op& op : plan.program_of(rank).ops()) kinds.push_back(kind_of(op));
  return kinds;
}

std::vector<std::string_view> collectives_of(const std::string& keys) {
  std::vector<std::string_view> kinds = ops_of(verified(keys));
  std::erase_if(kinds, [](std::string_view kind) { return kind == "copy" || kind == "fill"; });
  return kinds;
}

TEST(Reshard, GaplessShardsNeedNoCopy) {
  const std::string tensor = "shape: [4, 8], mesh: [0, 1, 2, 3], ";
  EXPECT_THAT(ops_of(verified(tensor + "src: S0, dst: R")), ElementsAre("all_gather"));
  EXPECT_THAT(ops_of(verified(tensor + "src: P, dst: R")), ElementsAre("all_reduce"));
  EXPECT_THAT(ops_of(verified(tensor + "src: P(max), dst: S0")), ElementsAre("reduce_scatter"));
  EXPECT_THAT(ops_of(verified("shape: [4, 8], mesh: [2, 0, 3, 1], src: S0, dst: R")), ElementsAre("all_gather"));
  EXPECT_THAT(ops_of(verified("shape: [4, 8], mesh: 2x2, src: [S0, S1], dst: [S1, S0]"), 1), ElementsAre("exchange"));
}

TEST(Reshard, CollectivesFindTheUsualPatterns) {
  const std::string tensor = "shape: [64, 64], strategy: collectives, ";
  EXPECT_THAT(collectives_of(tensor + "mesh: 4, src: S0, dst: S1"), ElementsAre("all_to_all"));
  EXPECT_THAT(collectives_of(tensor + "mesh: 2x4, src: [R, S1], dst: [R, R]"), ElementsAre("all_gather"));
  EXPECT_THAT(collectives_of(tensor + "src: {mesh: 1, placements: R}, dst: {mesh: 4, placements: R}"),
              ElementsAre("broadcast"));
  EXPECT_THAT(collectives_of(tensor + "src: {mesh: 4, placements: P}, dst: {mesh: 1, placements: R}"),
              ElementsAre("reduce"));
}

TEST(Reshard, PartialsThatStayPartialDoNotMove) {
  for (const std::string sides :
       {"src: [P, S0], dst: [P, S0]", "src: [R, S0], dst: [P, S0]", "src: [S1, S0], dst: [P, S0]"}) {
    EXPECT_THAT(received_bytes(verified("shape: [8, 8], mesh: 2x2, " + sides)), Each(0)) << sides;
  }
}

TEST(Reshard, HoldersShareTheSumsOfASingleWanter) {
  const Plan plan = verified(
      "shape: [1024, 1024], strategy: direct, src: {mesh: 8, placements: P}, dst: {ranks: [8], placements: R}");
  EXPECT_THAT(received_bytes(plan), Each(::testing::Le(4 * kMiB + kMiB / 100)));
}

TEST(Reshard, SmallTensorsShareAMessageOrACollective) {
  std::string keys = "mesh: 4, src: S0, dst: R, tensors: [";
  for (int index = 0; index < 50; ++index) keys += fmt::format("{{name: t{}, shape: [8, 16]}}, ", index);
  const Plan direct = verified(keys + "], strategy: direct");
  ASSERT_THAT(ops_of(direct), ElementsAre("copy", "exchange", "copy"));
  EXPECT_EQ(std::get<Exchange>(direct.programs[0].ops()[1].action).sends.size(), 3);
  EXPECT_THAT(collectives_of(keys + "], strategy: collectives"), ElementsAre("all_gather"));
}

TEST(Reshard, ACastTravelsInTheNarrowerType) {
  const std::string keys =
      "shape: [100], src: {{mesh: 1, placements: R, dtype: {}}}, dst: {{ranks: [1], placements: R, dtype: {}}}";
  EXPECT_EQ(received_bytes(verified(fmt::format(fmt::runtime(keys), "float32", "bfloat16")))[1], 200);
  EXPECT_EQ(received_bytes(verified(fmt::format(fmt::runtime(keys), "bfloat16", "float32")))[1], 200);
}

TEST(Reshard, AutoIsAsFastAsAnyStrategy) {
  for (const std::string sides :
       {"src: [S0, S1], dst: [R, R]", "src: [P, R], dst: [R, R]", "src: [S0, P], dst: [S1, S0]"}) {
    for (const std::string shape : {"[64, 64]", "[8192, 8192]"}) {
      const std::string keys = fmt::format("shape: {}, mesh: 2x8, {}, strategy: ", shape, sides);
      EXPECT_LE(seconds(keys + "auto"), 1.05 * std::min(seconds(keys + "direct"), seconds(keys + "collectives")))
          << keys;
    }
  }
}

TEST(ReshardTopology, ReplicatedDataCrossesOnceThroughEveryNic) {
  for (const std::string source : {"R", "S0"}) {
    const Plan plan =
        verified(fmt::format("shape: [4096, 4096], strategy: direct, src: {{ranks: 0-7, placements: {}}}, dst: "
                             "{{ranks: 8-15, placements: R}}",
                             source));
    std::vector<std::int64_t> crossing(16);
    for (Rank rank = 0; rank < 16; ++rank) {
      for (const Op& op : plan.program_of(rank).ops()) {
        const auto& exchange = std::get<Exchange>(op.action);
        for (const Transfer& transfer : rank < 8 ? exchange.sends : exchange.receives) {
          if (transfer.peer / 8 != rank / 8) crossing[rank] += transfer.bytes;
        }
      }
    }
    EXPECT_THAT(crossing, Each(8 * kMiB)) << source;
  }
}

TEST(ReshardTopology, AHolderInTheNodeSparesTheNetwork) {
  const Plan plan =
      verified("shape: [4096], strategy: direct, src: {ranks: [0, 8], placements: R}, dst: {mesh: 16, placements: S0}");
  for (const Transfer& send : std::get<Exchange>(plan.program_of(8).ops()[0].action).sends) EXPECT_GT(send.peer, 8);
}

TEST(ReshardTopology, LittleScratchStillKeepsEveryLinkBusy) {
  const std::string keys =
      "shape: [32768, 32768], strategy: direct, src: {ranks: 0-15, placements: S0}, dst: {ranks: 16-23, placements: "
      "S1}";
  EXPECT_LE(seconds(keys + ", max_scratch: 48MiB"), 1.1 * seconds(keys));
}

TEST(ReshardTopology, TermsAreReducedBeforeTheyCrossTheNetwork) {
  const Plan plan =
      verified("shape: [4096, 4096], src: {ranks: 0-7, placements: P}, dst: {ranks: 8-15, placements: S0}");
  EXPECT_THAT(ops_of(plan), ElementsAre("reduce_scatter", "send"));
  EXPECT_EQ(received_bytes(plan).back(), 8 * kMiB);
}

TEST(PaddleStrategy, FollowsPaddlesOrderOfSteps) {
  const std::string tensor = "shape: [8, 8], strategy: paddle, ";
  EXPECT_THAT(collectives_of(tensor + "mesh: 4, src: S0, dst: S1"), ElementsAre("all_to_all"));
  EXPECT_THAT(collectives_of(tensor + "mesh: 4, src: S0, dst: P"), ElementsAre("all_gather"));
  EXPECT_THAT(collectives_of(tensor + "mesh: 2x2, src: [S0, S1], dst: [S1, S0]"),
              ElementsAre("all_gather", "all_gather"));
  EXPECT_THAT(collectives_of(tensor + "mesh: 2x2x2, src: [P, P, S0], dst: [S1, R, R]"),
              ElementsAre("all_reduce", "all_gather", "reduce_scatter"));
  EXPECT_THAT(collectives_of(tensor + "src: {mesh: 2, placements: P}, dst: {ranks: 2-3, placements: S0}"),
              ElementsAre("reduce_scatter", "send"));
  EXPECT_THAT(collectives_of(tensor + "src: {ranks: 2-3, placements: S0}, dst: {mesh: 2, placements: R}"),
              ElementsAre("receive", "all_gather"));
  EXPECT_THAT(collectives_of(tensor + "src: {mesh: 2, placements: S0}, dst: {mesh: 2x2, placements: [R, S0]}"),
              ElementsAre("send"));
  // Five rows over four ranks are padded to two each.
  EXPECT_THAT(received_bytes(verified("shape: [5], strategy: paddle, mesh: 4, src: S0, dst: R")), Each(24));
}

TEST(PaddleStrategy, SaysWhereThereIsNoRoute) {
  EXPECT_THAT(refusal("shape: [8], strategy: paddle, src: {mesh: 4, placements: S0}, dst: {mesh: 8, placements: S0}"),
              HasSubstr("strategy: Paddle has no route for tensor from [S0] on ranks 0-3 to [S0] on ranks 0-7"));
}

TEST(PaddleStrategy, ASplitRuleMattersOnlyWhereItChangesTheShards) {
  const std::string sides = ", strategy: paddle, mesh: 4, src: {placements: S0, split: balanced}, dst: S0";
  EXPECT_THAT(received_bytes(verified("shape: [8]" + sides)), Each(0));
  EXPECT_THAT(refusal("shape: [10]" + sides), HasSubstr("(split: balanced) to [S0] on ranks 0-3 (split: chunk)"));
}

TEST(ReshardJob, ListsShards) {
  const Value shards =
      shard_listing(parse_document("{shape: [5], mesh: [3, 2, 1, 0], src: S0, dst: R}", {}))["src_shards"];
  EXPECT_EQ(shards, parse_document("[{rank: 0, offset: [5], shape: [0]}, {rank: 1, offset: [4], shape: [1]},"
                                   " {rank: 2, offset: [2], shape: [2]}, {rank: 3, offset: [0], shape: [2]}]",
                                   {}));
}

TEST(ReshardJob, TheFirstMatchingPatternWins) {
  const Value keys = parse_document(
      "{model: gpt2, mesh: 2, src: R, tensors: [{name: '*.0.ln_1.bias', dst: R}, {name: '*.h.0.ln_1.*', dst: S0}]}",
      {});
  const ReshardJob job = read_reshard_job(Field(keys));
  std::vector<std::string> placed;
  for (std::size_t index = 0; index < job.tensors.size(); ++index) {
    placed.push_back(job.tensors[index].name + " " + name_of(job.dst.forms[index].layout.value().placements));
  }
  EXPECT_THAT(placed, ElementsAre("transformer.h.0.ln_1.weight S0", "transformer.h.0.ln_1.bias R"));
}

TEST(ReshardJob, ATypeForManyTensorsCastsOnlyFloats) {
  const auto dst_types = [](const std::string& tensors) {
    const Value keys = parse_document("{mesh: 2, src: S0, dst: {placements: R, dtype: bf16}, " + tensors + "}", {});
    const ReshardJob job = read_reshard_job(Field(keys));
    std::vector<std::string_view> types;
    for (const Arrangement::Form& form : job.dst.forms) types.push_back(name_of(form.dtype));
    return types;
  };
  const std::string stored = "weights: tests/model/checkpoint/fixtures/dcp, tensors: ";
  EXPECT_THAT(dst_types(stored + "[{name: '*.cube'}, {name: '*.embed'}]"), ElementsAre("int64", "bfloat16"));
  EXPECT_THAT(dst_types(stored + "[{name: model.cube}]"), ElementsAre("bfloat16"));
  EXPECT_THAT(dst_types("shape: [4], dtype: int64"), ElementsAre("bfloat16"));
  EXPECT_THAT(dst_types("dtype: int64, tensors: [{name: a, shape: [4]}, {name: b, shape: [4], dst: {dtype: int8}}]"),
              ElementsAre("int64", "int8"));
}

TEST(ReshardJob, RefusesBadInputByName) {
  const std::string sides = ", mesh: 2, src: S0, dst: R", llama = "model: llama-3-8b, src: {layout: hf}, dst: ";
  for (const auto& [keys, cause] : std::vector<std::pair<std::string, std::string>>{
           {"shape: [4], max_scratch: 8" + sides, "max_scratch: give at least 64 bytes"},
           {"tensors: [{name: a, shape: [4]}, {name: a, shape: [4]}]" + sides, "given twice"},
           {"weights: /no/such/file" + sides, "weights: "},
           {"model: gpt2, tensors: [{name: '*.wtee.*'}]" + sides, "no tensor matches"},
           {"model: gpt2, mesh: 2, src: S1, dst: R", "(for transformer.h.0.ln_1.weight, of shape [768])"},
           {"shape: [65536, 65537], mesh: 16384, src: S0, dst: S1", "more than 20,000,000 transfers"},
           {llama + "{layout: vlm}", "did you mean 'vllm'"},
           {llama + "{layout: vllm, parallel: {tp: 3}}", "dst.parallel.tp: 32 attention heads"},
           {llama + "{layout: vllm, parallel: {dp: 1, tp: 4}, ranks: 0-7}", "dst.ranks: found 8 ranks"},
           {llama + "{layout: megatron, parallel: {pp: 2}, pipeline: {layers: [3, 4]}}", "32 in all"},
           {llama + "{layout: megatron, parallel: {pp: 33}}", "32 layers"},
           {llama + "{layout: fsdp2, parallel: {tp: 2}}", "dst.parallel.tp"},
           {llama + "{layout: sglang, parallel: {tp: 2, dp: 4}}", "dst.engines"},
       }) {
    EXPECT_THAT(refusal(keys), HasSubstr(cause));
  }
}

TEST(Reshard, ARegularAllToAllIsOneCollectiveBesideOneMove) {
  const Plan large = planned("shape: [65536, 65536], mesh: 4096, src: S0, dst: S1").plan;
  EXPECT_THAT(ops_of(large, 4095), ElementsAre("copy", "all_to_all"));
  EXPECT_EQ(std::get<Copy>(large.program_of(0).ops()[0].action).moves.size(), 1);
  EXPECT_EQ(most_received_bytes(large), 4095 * 16 * 16 * 4);
  for (const char* keys : {"shape: [8, 6, 12], mesh: 4, src: S2, dst: {placements: S0, dtype: bf16}",
                           "shape: [8, 7, 12], mesh: 3x4, src: [S1, S0], dst: [S1, S2], max_scratch: 96",
                           "shape: [64, 64], mesh: 32, src: S1, dst: S0"}) {
    const Plan plan = planned(std::string(keys) + ", strategy: collectives").plan;
    EXPECT_TRUE(verify(plan).values_proved) << keys;
    EXPECT_THAT(ops_of(plan), ::testing::Not(::testing::Contains("exchange"))) << keys;
  }
}

}  // namespace
}  // namespace meshwright
