#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <limits>

#include "model/base/document.h"
#include "model/base/files.h"
#include "model/checkpoint/checksums.h"
#include "model/checkpoint/formats/pickle_writer.h"
#include "model/checkpoint/formats/safetensors.h"
#include "model/checkpoint/formats/torch.h"
#include "model/checkpoint/formats/zip.h"
#include "model/checkpoint/reader.h"
#include "model/mesh/numeric.h"
#include "tests/support/checkpoints.h"
#include "tests/support/errors.h"
#include "tests/support/property.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;
using enum CheckpointFormat;
using Floats = std::vector<float>;

constexpr const char* kSizes =
    "vocab_size: 50, hidden_size: 16, intermediate_size: 24, num_hidden_layers: 2, num_attention_heads: 4";

Floats values_of(const std::string& path, const std::string& name) {
  const Checkpoint checkpoint = open_checkpoint(path);
  const StoredTensor& tensor = checkpoint.tensor(name);
  Floats values(elements(tensor.shape));
  CheckpointReader(checkpoint).read(tensor, whole_region(tensor.shape), DType::kFloat32, values.data());
  return values;
}

/// The sums beside a fixture come from the library that wrote it, by way of tests/interop.
void expect_sums(const std::string& path, const std::string& fixture) {
  const Value sums = load_document(checkpoint_fixture(fixture + ".json"));
  ASSERT_GT(sums.size(), 20);
  for (const std::string& name : sums.keys()) {
    double sum = 0;
    for (int i = 0; const float value : values_of(path, name)) sum += static_cast<double>(value) * (i++ % 97 + 1);
    EXPECT_NEAR(sum, sums[name].number(), 1e-9 * std::abs(sum) + 1e-15) << fixture << ": " << name;
  }
}

class Conversions : public ::testing::Test {
 protected:
  std::string copy_of(const std::string& fixture) const {
    fs::copy(checkpoint_fixture(fixture), scratch_ / fixture, fs::copy_options::recursive);
    return scratch_ / fixture;
  }

  const TemporaryFolder scratch_;
  const std::string in_ = scratch_ / "in.safetensors", out_ = scratch_ / "out";
  const std::string dense_ =
      fmt::format("{{model_type: qwen2, num_key_value_heads: 2, tie_word_embeddings: true, {}}}", kSizes);
};

TEST_F(Conversions, TrainersFilesGiveTheirWeightsAndMoments) {
  for (const auto& [fixture, format] : {std::pair("bin-legacy", kTorchSave),
                                        {"verl", kVerl},
                                        {"verl-sharded-tensor", kVerl},
                                        {"zero2", kDeepSpeed},
                                        {"zero3", kDeepSpeed}}) {
    const std::string out = scratch_ / fixture;
    EXPECT_EQ(convert(checkpoint_fixture(fixture), out, kHuggingFace).from, format);
    expect_sums(out, fixture);
    EXPECT_TRUE(fs::exists(out + "/config.json")) << fixture;
  }
  EXPECT_THAT(open_checkpoint(scratch_ / "zero2").notes, Contains(Pair("optimizer.param_groups.0.lr", "0.01")));
}

TEST_F(Conversions, AMissingRankIsNamed) {
  fs::remove(copy_of("verl") + "/model_world_size_3_rank_2.pt");
  EXPECT_THAT(error_of([&] { convert(scratch_ / "verl", out_, kHuggingFace); }), Mentions("rank_2.pt", "missing"));
  fs::remove(copy_of("zero2") + "/global_step1/zero_pp_rank_2_mp_rank_00_optim_states.pt");
  EXPECT_THAT(error_of([&] { convert(scratch_ / "zero2", out_, kHuggingFace); }), Mentions("rank_2_mp", "missing"));
}

TEST_F(Conversions, FusedExpertsComeApartAndBack) {
  convert(checkpoint_fixture("verl"), out_, kHuggingFace, "experts: apart");
  const Floats fused = values_of(checkpoint_fixture("verl"), "model.layers.1.mlp.experts.gate_up_proj");
  constexpr std::ptrdiff_t kMatrix = std::ptrdiff_t{8} * 16;
  EXPECT_EQ(values_of(out_, "model.layers.1.mlp.experts.2.up_proj.weight"),
            Floats(fused.begin() + 5 * kMatrix, fused.begin() + 6 * kMatrix));
  convert(out_, scratch_ / "fused", kHuggingFace, "experts: fused");
  EXPECT_EQ(values_of(scratch_ / "fused", "model.layers.1.mlp.experts.gate_up_proj"), fused);
}

TEST_F(Conversions, MegatronGoesToHuggingFaceAndBack) {
  const std::string latent = fmt::format(
      "{{model_type: deepseek_v3, q_lora_rank: 12, kv_lora_rank: 8, qk_nope_head_dim: 4, qk_rope_head_dim: 4, "
      "v_head_dim: 8, n_routed_experts: 4, n_shared_experts: 1, first_k_dense_replace: 1, n_group: 1, topk_group: 1, "
      "moe_intermediate_size: 8, num_experts_per_tok: 2, {}}}",
      kSizes);
  for (const auto& [fixture, model] : {std::pair("megatron-dense", dense_), {"megatron-latent", latent}}) {
    const std::string hf = scratch_ / fixture;
    const Conversion done = convert(checkpoint_fixture(fixture), hf, kHuggingFace, "model: " + model);
    expect_sums(hf, fixture);
    EXPECT_THAT(done.left_out, Contains("common.pt"));
    EXPECT_THAT(done.unused, IsEmpty());
    convert(hf, hf + "-back", kMegatron, "transformer_impl: local");
    for (const StoredTensor& theirs : open_checkpoint(checkpoint_fixture(fixture)).tensors) {
      const Floats ours = values_of(hf + "-back", theirs.name);
      Floats unpadded = values_of(checkpoint_fixture(fixture), theirs.name);
      if (theirs.shape.front() >= 128) unpadded.resize(std::size_t{50} * 16);
      EXPECT_EQ(ours, unpadded) << theirs.name;
    }
  }
  EXPECT_THAT(error_of([&] { convert(checkpoint_fixture("megatron-dense"), out_, kHuggingFace); }),
              Mentions("model: missing"));
  EXPECT_THAT(convert(checkpoint_fixture("megatron-dense"), out_, kTorch).left_out, Not(Contains("common.pt")));
}

TEST_F(Conversions, MegatronsArgumentsRefuseAModelWithOtherHeadsAndTheSameShapes) {
  using namespace pickled;
  const std::string source = copy_of("megatron-dense");
  const std::string arguments =
      instance(global("argparse", "Namespace"), fields({{"num_attention_heads", integer(8)}}));
  write_file(source + "/common.pt", torch_archive_of(fields({{"args", arguments}})));
  EXPECT_THAT(error_of([&] { convert(source, out_, kHuggingFace, "model: " + dense_); }),
              Mentions("num_attention_heads is 4", "8"));
}

TEST_F(Conversions, EveryFileThatStaysBehindIsListed) {
  const std::string source = copy_of("bin-legacy");
  write_file(source + "/modeling.py", "pass");
  fs::create_directory(source + "/original");
  EXPECT_THAT(convert(source, out_, kHuggingFace).left_out, ElementsAre("modeling.py", "original/"));
}

TEST_F(Conversions, AnyFlippedBitOfAChunkIsFound) {
  write_patterned(in_, {{"w", {300, 700}}});
  convert(in_, scratch_ / "dcp", kTorch, "{mesh: 2, dst: S1}");
  const Checkpoint index = open_checkpoint(scratch_ / "dcp");
  const Chunk& chunk = index.tensor("w").chunks[1];
  const std::string sound = read_file(index.path_of(chunk.file));
  EXPECT_EQ(convert(scratch_ / "dcp", scratch_ / "sound", kTorch, "{mesh: 3x3, dst: [S0, S1]}").checksums, 2);
  for_all(12, [&](Random& random) {
    std::string damaged = sound;
    char& byte = damaged[chunk.offset + random.between(0, 300 * 350 * 4 - 1)];
    byte = static_cast<char>(byte ^ 1 << random.between(0, 7));
    write_file(index.path_of(chunk.file), damaged);
    const std::string keys = random.pick(std::vector<std::string>{"{}", "dtype: bf16", "{mesh: 3x3, dst: [S0, S1]}"});
    EXPECT_THAT(error_of([&] { convert(scratch_ / "dcp", out_, kPaddle, keys); }), Mentions("checksum", "part of w"));
    EXPECT_FALSE(fs::exists(out_));
  });
}

TEST(Checksums, OfPartsJoinToThatOfTheWhole) {
  for_all(50, [](Random& random) {
    std::string bytes(random.between(0, 70000), 0);
    for (char& byte : bytes) byte = static_cast<char>(random.between(0, 255));
    const std::int64_t all = std::ssize(bytes), cut = random.between(0, static_cast<int>(all));
    EXPECT_EQ(
        concatenated({cut, update_crc(0, bytes.data(), cut)}, {all - cut, update_crc(0, &bytes[cut], all - cut)}).crc,
        update_crc(0, bytes.data(), all));
  });
}

TEST_F(Conversions, OverflowsAreCounted) {
  const Floats values = {65519, 65520, -1e9, std::numeric_limits<float>::infinity(), std::nanf(""), 127.9F, 464};
  write_safetensors(in_, {{"v", DType::kFloat32, {7}, values.data()}});
  for (const auto& [dtype, count] : {std::pair("float16", 2), {"float8_e4m3", 3}, {"int8", 4}}) {
    const std::string keys = fmt::format("tensors: [{{name: v, dtype: {}}}]", dtype);
    EXPECT_THAT(convert(in_, scratch_ / dtype, kHuggingFace, keys).overflows, ElementsAre(Pair("v", count))) << dtype;
  }
  EXPECT_THAT(convert(in_, out_, kHuggingFace, "dtype: bfloat16").overflows, IsEmpty());
}

TEST_F(Conversions, ScalesOfAnyBlocksAreMultipliedIn) {
  constexpr std::int64_t kRows = 300, kColumns = 130;
  std::vector<Float8E4M3> bits;
  for (int i = 0; i < kRows * kColumns; ++i) bits.push_back(Float8E4M3::from_float(static_cast<float>(i % 13)));
  Floats scales(kRows * 5);
  for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = 0.5F + static_cast<float>(i);
  for (const auto& [name, shape, rows, columns] : {std::tuple("w.weight_scale_inv", Shape{3, 2}, 128, 128),
                                                   {"w.weight_scale", {kRows, 5}, 1, 32},
                                                   {"w.weight_scale", {kRows}, 1, 130},
                                                   {"w.weight_scale", {}, 300, 130}}) {
    write_safetensors(in_, {{"w.weight", DType::kFloat8E4M3, {kRows, kColumns}, bits.data()},
                            {name, DType::kFloat32, shape, scales.data()}});
    fs::remove_all(out_);
    EXPECT_EQ(convert(in_, out_, kTorch, "{dtype: float32, mesh: 2x3, dst: [S0, S1]}").tensors, 1);
    Floats expected;
    for (int i = 0; i < kRows * kColumns; ++i)
      expected.push_back(static_cast<float>(i % 13) *
                         scales[i / kColumns / rows * ((kColumns + columns - 1) / columns) + i % kColumns / columns]);
    EXPECT_EQ(values_of(out_, "w.weight"), expected) << rows << " x " << columns;
  }
  convert(in_, scratch_ / "kept", kHuggingFace, "{tensors: [x.weight], rename: {w.weight: x.weight}}");
  EXPECT_THAT(values_of(scratch_ / "kept", "x.weight_scale"), ElementsAre(0.5));
}

TEST_F(Conversions, Fp8GetsScalesForLinearLayersAloneAndSaysSoInItsConfig) {
  Random random(1);
  Floats values(std::size_t{200} * 4200);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>((random.unit() - 0.5) * std::pow(10, i / 4200 / 128 * 6 + i % 4200 / 128 % 3));
  fs::create_directory(scratch_ / "wide");
  write_safetensors(scratch_ / "wide/model.safetensors",
                    {{"mlp.up_proj.weight", DType::kFloat32, {200, 4200}, values.data()},
                     {"mlp.gate.weight", DType::kFloat32, {8, 8}, values.data()},
                     {"norm.weight", DType::kFloat32, {8}, values.data()}});
  write_file(scratch_ / "wide/config.json", R"({"limit": Infinity, "text": "a, \"}"})");
  convert(scratch_ / "wide", out_, kTorch, "{dtype: float8_e4m3, mesh: 3, dst: S0}");
  std::vector<std::string> held;
  for (const StoredTensor& tensor : open_checkpoint(out_).tensors)
    held.push_back(fmt::format("{} {}", tensor.name, name_of(tensor.dtype)));
  EXPECT_THAT(held, ElementsAre("mlp.gate.weight float32", "mlp.up_proj.weight float8_e4m3",
                                "mlp.up_proj.weight_scale_inv float32", "norm.weight float32"));
  EXPECT_THAT(read_file(out_ + "/config.json"), Mentions("Infinity", "weight_block_size", "\"mlp.gate\""));

  convert(out_, scratch_ / "again", kHuggingFace, "dtype: float32");
  const Floats again = values_of(scratch_ / "again", "mlp.up_proj.weight");
  std::int64_t far = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double step = std::pow(10, i / 4200 / 128 * 6 + i % 4200 / 128 % 3) / 448 / 512;
    far += std::abs(again[i] - values[i]) > std::abs(values[i]) / 16 + step ? 1 : 0;
  }
  EXPECT_EQ(far, 0);
  EXPECT_EQ(read_file(scratch_ / "again/config.json"), "{\n  \"limit\": Infinity,\n  \"text\": \"a, \\\"}\"\n}\n");
}

}  // namespace
}  // namespace meshwright::testing
