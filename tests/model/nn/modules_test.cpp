// Each module's operations, saved activations and traffic, against a closed form. Sizes are such that no alignment adds
// to them.
#include <gtest/gtest.h>

#include "model/nn/library.h"
#include "model/nn/modules/attention.h"
#include "model/nn/modules/block.h"
#include "model/nn/modules/head.h"
#include "model/nn/modules/latent_attention.h"
#include "model/nn/modules/moe.h"
#include "model/nn/modules/opaque.h"
#include "model/nn/modules/prediction.h"
#include "model/nn/modules/recurrent.h"
#include "tests/support/property.h"

namespace meshwright::nn {
namespace {

constexpr std::int64_t kTokens = 256, kHidden = 128, kWidth = 384, kHeads = 8, kGroups = 2, kHead = 16;
constexpr double kT = kTokens, kH = kHidden;

/// Of both passes of one microbatch, on one rank.
struct Cost {
  double matmul_flops = 0;
  double mixing_flops = 0;
  double saved_bytes = 0;  // beside the layer's input
  double held_elements = 0;
  double collective_bytes = 0;
  int collectives = 0;
};

Context context_with(std::int32_t tp = 1) { return {.seq = kTokens, .tp = {tp > 1 ? 0 : kNone, tp}}; }

/// `further` are the bytes of the inputs after the hidden state.
Cost cost_of(ModulePtr module, const Context& context = context_with(), Layer::Kind kind = Layer::Kind::kBlock,
             const std::vector<std::int64_t>& further = {}) {
  const Layer layer{.kind = kind, .body = std::make_shared<const LayerBody>(std::move(module)), .output = {{}}};
  Variant variant{{{context.rows() * kHidden * 2, DType::kBFloat16, true}}, kind != Layer::Kind::kHead};
  for (const std::int64_t bytes : further)
    variant.inputs.push_back({bytes, DType::kBFloat16, kind != Layer::Kind::kBlock});
  LayerLibrary library(context);
  const LayerCode& code = library.code(layer, variant);
  Cost cost{.saved_bytes = static_cast<double>(code.arena_bytes[0])};
  for (const std::int64_t count : code.store_elements) cost.held_elements += static_cast<double>(count);
  for (const std::vector<Op>& ops : code.ops) {
    for (const Op& op : ops) {
      if (const auto* kernel = std::get_if<Kernel>(&op.action))
        (kernel->work.kind == Work::Kind::kMatmul ? cost.matmul_flops : cost.mixing_flops) += kernel->work.flops;
      if (const auto* collective = std::get_if<Collective>(&op.action)) {
        cost.collective_bytes += static_cast<double>(collective->count * size_of(collective->dtype));
        ++cost.collectives;
      }
    }
  }
  return cost;
}

Attention::Config grouped_attention() { return {kHidden, kHeads, kGroups, kHead, {}, /*rotary=*/false}; }
constexpr double kQueries = kHeads * kHead, kKeys = kGroups * kHead;
/// Two products forward and five backward.
double score_flops(double pairs, double width = kHead) { return 7 * 2 * pairs * kHeads * width; }

TEST(Modules, AnMlpKeepsItsActivationsInputAndResult) {
  const Cost gated = cost_of(share(Mlp({kHidden, kWidth})));
  EXPECT_EQ(gated.matmul_flops, 6 * kT * 3 * kH * kWidth);
  EXPECT_EQ(gated.saved_bytes, 2 * kT * 3 * kWidth);
  const Cost plain = cost_of(share(Mlp({kHidden, kWidth, Activation("relu2", false)})), context_with(2));
  EXPECT_EQ(plain.matmul_flops, 6 * kT * 2 * kH * kWidth / 2);
  EXPECT_EQ(plain.saved_bytes, 2 * kT * 2 * kWidth / 2);
  EXPECT_EQ(plain.collective_bytes, 2 * 2 * kT * kH);
}

TEST(Modules, ANormKeepsOnlyItsStatistics) {
  EXPECT_EQ(cost_of(share(Norm("", kHidden, {}))).saved_bytes, 4 * kT);
  const Cost centred = cost_of(share(Norm("", kHidden, {.centred = true, .bias = true})));
  EXPECT_EQ(centred.saved_bytes, 8 * kT);
  EXPECT_EQ(centred.held_elements, 2 * kH);
}

TEST(Modules, AttentionKeepsItsHeadsItsResultAndALogSum) {
  const Cost cost = cost_of(share(Attention(grouped_attention())));
  EXPECT_EQ(cost.matmul_flops, 6 * kT * kH * (2 * kQueries + 2 * kKeys));
  EXPECT_EQ(cost.mixing_flops, score_flops(kT * (kT + 1) / 2));
  EXPECT_EQ(cost.saved_bytes, 2 * kT * (2 * kQueries + 2 * kKeys) + 4 * kT * kHeads);
}

TEST(Modules, AMaskCountsThePairsThatAQuerySees) {
  testing::for_all(200, [](testing::Random& random) {
    const auto limit = [&] { return random.chance() ? 0 : random.between(1, 50); };
    const int seq = random.between(1, 40), run = limit();
    const bool packed = random.chance();
    const Mask mask{limit(), packed ? 0 : run, limit()};
    std::int64_t pairs = 0;
    for (int query = 0; query < seq; ++query) {
      std::int64_t seen = 0;
      for (int key = 0; key <= query; ++key)
        seen += (mask.window == 0 || query - key < mask.window) && (run == 0 || query / run == key / run) ? 1 : 0;
      pairs += mask.top_keys > 0 ? std::min(seen, mask.top_keys) : seen;
    }
    EXPECT_EQ(mask.pairs(seq, packed ? run : 0), pairs);
  });
}

TEST(Modules, WindowsAndDocumentsCutAttentionsWork) {
  Attention::Config sliding = grouped_attention();
  sliding.mask.window = 32;
  EXPECT_EQ(cost_of(share(Attention(sliding))).mixing_flops, score_flops(kT * 32 - 32.0 * 31 / 2));
  Context packed = context_with();
  packed.documents = 64;
  EXPECT_EQ(cost_of(share(Attention(grouped_attention())), packed).mixing_flops, score_flops(4 * 64.0 * 65 / 2));
}

TEST(Modules, AGateAddsAProjectionAndKeepsItsTwoFactors) {
  Attention::Config gated = grouped_attention();
  gated.gated = gated.sinks = true;
  const Cost cost = cost_of(share(Attention(gated))), plain = cost_of(share(Attention(grouped_attention())));
  EXPECT_EQ(cost.matmul_flops - plain.matmul_flops, 6 * kT * kH * kQueries);
  EXPECT_EQ(cost.saved_bytes - plain.saved_bytes, 2 * 2 * kT * kQueries);
  EXPECT_EQ(cost.held_elements - plain.held_elements, kH * kQueries + round_up(kHeads, 64));
}

TEST(Modules, RanksThatShareAKeyValueHeadGatherIt) {
  Context context = context_with(8);
  context.head_sharers[4] = {1, 4};
  const Cost cost = cost_of(share(Attention(grouped_attention())), context);
  EXPECT_EQ(cost.held_elements, kH * (2 * kQueries + 2 * kKeys) / 8);
  EXPECT_EQ(cost.collective_bytes, 2 * 2 * kT * kH + 2 * 2 * kT * 2 * kHead);
}

TEST(Modules, ANormAcrossAllHeadsSumsItsSquaresOverTheRanks) {
  Attention::Config config = grouped_attention();
  config.head_norm = Attention::HeadNorm::kAcrossAllHeads;
  EXPECT_EQ(cost_of(share(Attention(config)), context_with(2)).collective_bytes, 2 * 2 * kT * kH + 2 * 2 * 4 * kT);
}

TEST(Modules, AParallelBlockSumsOnceInEachPass) {
  const Norm norm("norm", kHidden, {});
  Block block({norm, share(Attention(grouped_attention()))}, {norm, share(Mlp({kHidden, kWidth}))});
  const Cost serial = cost_of(share(block), context_with(2));
  block.parallel = true;
  block.feed_forward.before.reset();
  const Cost parallel = cost_of(share(block), context_with(2));
  EXPECT_EQ(serial.collectives, 4);
  EXPECT_EQ(parallel.collectives, 2);
  EXPECT_EQ(parallel.matmul_flops, serial.matmul_flops);
  // The second norm's input, result and statistics.
  EXPECT_EQ(serial.saved_bytes - parallel.saved_bytes, 2 * 2 * kT * kH + 4 * kT);
}

TEST(Modules, SparseAttentionScoresEveryPairOnceAndAttendsToTheBest) {
  LatentAttention::Config config{kHidden, kHeads, 64, 32, 24, 8, 32};
  const std::vector<std::int64_t> table = {kTokens * 8 * 4};
  const Cost dense = cost_of(share(LatentAttention(config)), context_with(), Layer::Kind::kBlock, table);
  EXPECT_EQ(dense.matmul_flops, 6 * kT * (kH * (64 + 32 + 8) + kHeads * (64 * 32 + 32 * (24 + 32) + 32 * kH)));
  EXPECT_EQ(dense.mixing_flops, score_flops(kT * (kT + 1) / 2, 32));
  std::tie(config.top_keys, config.index_heads, config.index_head_dim) = std::tuple(64, 4, 16);
  const Cost sparse = cost_of(share(LatentAttention(config)), context_with(), Layer::Kind::kBlock, table);
  EXPECT_EQ(sparse.matmul_flops - dense.matmul_flops, 2 * kT * (64 * 4 * 16 + kH * (16 + 4)));
  EXPECT_EQ(sparse.mixing_flops, score_flops(kT * 64 - 64.0 * 63 / 2, 32) + kT * (kT + 1) * 4 * 16);
  EXPECT_EQ(sparse.saved_bytes - dense.saved_bytes, 4 * kT * 64);
}

TEST(Modules, ATokenPaysForItsOwnExpertsAndTheSharedOne) {
  Moe::Config config{.expert = {kHidden, 64}, .routing = {8, 2}, .hidden = kHidden};
  config.shared = Mlp::Config{kHidden, kWidth};
  const Cost cost = cost_of(share(Moe(config)));
  EXPECT_EQ(cost.matmul_flops, 6 * kT * kH * (8 + 3 * (2 * 64 + kWidth)));
  EXPECT_EQ(cost.held_elements, kH * (8 + 3 * (8 * 64 + kWidth)));
}

// The products are those of section 6 of the Mamba-2 paper (arXiv 2405.21060).
TEST(Modules, MambaKeepsItsProjectionAndTwoResults) {
  constexpr double kInner = 8 * 32, kStates = 2 * 16, kProjected = 2 * kInner + 2 * kStates + 8;
  const Mamba2 mamba({kHidden, 8, 32, 16, 2, 4, 64});
  const Cost cost = cost_of(share(mamba));
  EXPECT_EQ(cost.matmul_flops, 6 * kT * kH * (kProjected + kInner));
  EXPECT_EQ(cost.mixing_flops, 4 * 2 * kT * (64 * kStates + 64 * kInner + 2 * 16 * kInner));
  EXPECT_EQ(cost.saved_bytes, 2 * kT * (kProjected + 2 * kInner) + 4 * kT * 8);
  EXPECT_EQ(cost_of(share(mamba), context_with(2)).mixing_flops, cost.mixing_flops / 2);
}

TEST(Modules, AGatedDeltaNetGrowsInProportionWithTheSequence) {
  constexpr double kKey = 2 * 32, kValue = 4 * 16, kProjected = 2 * kKey + 2 * kValue + 2 * 4;
  const GatedDeltaNet delta({kHidden, 2, 4, 32, 16});
  const Cost cost = cost_of(share(delta));
  EXPECT_EQ(cost.matmul_flops, 6 * kT * kH * (kProjected + kValue));
  EXPECT_EQ(cost.mixing_flops, 4 * 2 * kT * 4 * (64 * (3 * 32 + 2 * 16) + 3 * 32 * 16));
  EXPECT_EQ(cost.saved_bytes, 2 * kT * (kProjected + 2 * kKey + 3 * kValue) + kT * 4 * (4 + 2 * 64));
  Context longer = context_with();
  longer.seq *= 8;
  EXPECT_EQ(cost_of(share(delta), longer).mixing_flops, 8 * cost.mixing_flops);
}

TEST(Modules, FurtherPredictionAddsAProjectionABlockAndTheHeadAgain) {
  const ModulePtr block = share(Block({}, {std::nullopt, share(Mlp({kHidden, kWidth}))}));
  const std::vector<std::int64_t> hidden = {2 * kTokens * kHidden};
  EXPECT_EQ(
      cost_of(share(Prediction(kHidden, {}, {block})), context_with(), Layer::Kind::kPrediction, hidden).matmul_flops,
      6 * kT * kH * (2 * kH + 3 * kWidth));
  const Cost twice =
      cost_of(share(LanguageHead(512, kHidden, false, false)), context_with(), Layer::Kind::kHead, hidden);
  EXPECT_EQ(twice.matmul_flops, 2 * 6 * kT * kH * 512);
  EXPECT_EQ(twice.held_elements, kH * 512);
  EXPECT_EQ(cost_of(share(ScoreHead(1, kHidden, false)), context_with(), Layer::Kind::kHead).matmul_flops, 6 * kT * kH);
}

// 4.127 bits a weight, as in section 3 of the QLoRA paper (arXiv 2305.14314).
TEST(Modules, AFourBitBaseIsWidenedInEachPassAndNeverKept) {
  Context context = context_with();
  context.adapters = {8, 1, /*four_bit_base=*/true};
  const Cost cost = cost_of(share(Mlp({kHidden, kWidth})), context);
  EXPECT_NEAR(cost.held_elements * 16 / (3 * kH * kWidth), 4.127, 0.02);  // tensors are aligned
  EXPECT_EQ(cost.matmul_flops, 4 * kT * 3 * kH * kWidth);
  EXPECT_EQ(cost.saved_bytes, 2 * kT * 2 * kWidth);
}

TEST(Modules, ALayerGivenByHandFollowsTheMicrobatch) {
  Context context = context_with();
  context.micro = 6;
  const Cost cost =
      cost_of(share(Opaque({.parameters = 64, .micro = 2, .activation_bytes = 1024, .flops = {1e9, 1e9, 1e9}})),
              context, Layer::Kind::kOpaque);
  EXPECT_EQ(cost.matmul_flops, 3 * 3e9);
  EXPECT_EQ(cost.saved_bytes, 3 * 1024);
}

}  // namespace
}  // namespace meshwright::nn
