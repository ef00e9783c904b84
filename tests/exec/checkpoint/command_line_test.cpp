#include <gmock/gmock.h>

#include <filesystem>

#include "model/base/files.h"
#include "model/checkpoint/formats/safetensors.h"
#include "model/checkpoint/reader.h"
#include "tests/support/checkpoints.h"
#include "tests/support/errors.h"
#include "tests/support/program.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Words = std::vector<std::string>;

TEST(CheckpointCommand, InspectGivesTheLayoutAndFailsOnAFault) {
  const TemporaryFolder scratch;
  fs::copy(checkpoint_fixture("dcp"), scratch.path());
  const Finished sound = run_meshwright({"checkpoint", "inspect", scratch.path()});
  EXPECT_EQ(sound.status, 0);
  EXPECT_THAT(sound.out, Mentions("dcp, 10 tensors", "dim 0 in 2, dim 1 in 2", "optim.groups.0.lr"));
  fs::remove(scratch / "__2_0.distcp");
  const Finished faulty = run_meshwright({"checkpoint", "inspect", scratch.path(), "--json"});
  EXPECT_EQ(faulty.status, 1);
  EXPECT_EQ(faulty.json()["faults"].items().at(0).text(), "__2_0.distcp: is missing");
  const Finished refused = run_meshwright({"run", "checkpoint=" + scratch.path(), "mesh=2", "dst=R"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, Mentions("__2_0.distcp: is missing; it holds part of"));
}

TEST(CheckpointCommand, ALoadCountsOverflowsAndSavesNothingThatFailsItsChecksum) {
  const TemporaryFolder scratch;
  const std::vector<float> values = {1, 1e6, -1e6, 2};
  write_safetensors(scratch / "in.safetensors", {{"w", DType::kFloat32, {4}, values.data()}});
  convert(scratch / "in.safetensors", scratch / "dcp", CheckpointFormat::kTorch);
  Words words = {"run",   "checkpoint=" + scratch / "dcp", "mesh=2", "dst=S0", "dtype=float16", "--backend", "cpu",
                 "--json"};
  EXPECT_EQ(run_meshwright(words).json()["overflows"]["w"].integer(), 2);

  std::string bytes = read_file(scratch / "dcp/__0_0.distcp");
  bytes[open_checkpoint(scratch / "dcp").tensor("w").chunks[0].offset] = 1;
  write_file(scratch / "dcp/__0_0.distcp", bytes);
  words.insert(words.end(), {"--save", scratch / "out"});
  const Finished refused = run_meshwright(words);
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, Mentions("checksum", "part of w"));
  EXPECT_FALSE(fs::exists(scratch / "out"));
}

TEST(CheckpointCommand, FusedExpertsLoadStraightIntoAnEnginesLayout) {
  const std::string verl = checkpoint_fixture("verl");
  const Finished done = run_meshwright({"run", "checkpoint=" + verl, "model=" + verl + "/huggingface",
                                        "dst={layout: sglang, parallel: {tp: 2}}", "--backend", "cpu", "--check"});
  EXPECT_EQ(done.status, 0) << done.err;
  EXPECT_THAT(done.out, Mentions("Check passed"));
}

TEST(CheckpointCommand, ResumingUnderAnotherArchitectureIsRefusedByKey) {
  const TemporaryFolder scratch;
  ASSERT_EQ(
      run_meshwright({"run", "tiny-training", "parallel={dp: 2}", "--backend", "cpu", "--save", scratch / "saved"})
          .status,
      0);
  Words words = {"plan", "tiny-training", "parallel={dp: 1}", "data.resume=" + scratch / "saved"};
  EXPECT_EQ(run_meshwright(words).status, 0);
  words.emplace_back("model.rms_norm_eps=0.01");
  EXPECT_THAT(run_meshwright(words).err, Mentions("another architecture", "rms_norm_eps"));
}

TEST(CheckpointCommand, SaveRefusesBeforeTheRunAndReplacesOnlyWhenTold) {
  const TemporaryFolder scratch;
  const auto save = [&](const std::string& dst, const Words& more = {}) {
    Words words = {"run",       "shape=[5,3]", "mesh=2", "src=S1",       "dst=" + dst,
                   "--backend", "cpu",         "--save", scratch / "out"};
    words.insert(words.end(), more.begin(), more.end());
    return run_meshwright(words);
  };
  EXPECT_THAT(save("P").err, Mentions("partial values"));
  EXPECT_EQ(save("S0").status, 0);
  const Finished again = save("S0", {"--to", "dcp"});
  EXPECT_EQ(again.status, 2);
  EXPECT_THAT(again.err, Mentions("exists", "--overwrite"));
  EXPECT_EQ(save("S0", {"--to", "dcp", "--overwrite"}).status, 0);
  EXPECT_EQ(open_checkpoint(scratch / "out").tensor("tensor").chunks.size(), 2);
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 1);
}

TEST(CheckpointCommand, ASavedLoadRefusesACheckpointWhoseTensorsHaveMoved) {
  const TemporaryFolder scratch;
  const std::string file = scratch / "w.safetensors", plan = scratch / "plan.json";
  write_patterned(file, {{"w", {8}}});
  ASSERT_EQ(run_meshwright({"plan", "checkpoint=" + file, "mesh=2", "dst=S0", "-o", plan}).status, 0);
  EXPECT_EQ(run_meshwright({"run", plan, "--backend", "cpu"}).status, 0);
  write_patterned(file, {{"w", {8}}, {"x", {8}}});
  const Finished stale = run_meshwright({"run", plan, "--backend", "cpu"});
  EXPECT_EQ(stale.status, 2);
  EXPECT_THAT(stale.err, Mentions("w.safetensors", "changed since the plan was made"));
}

TEST(CheckpointCommand, EveryKindOfJobNamesTheTensorsThatItLeavesOut) {
  const TemporaryFolder scratch;
  const std::string folder = "tests/exec/training/qwen3";
  const std::string fewer = "model={preset: " + folder + ", num_hidden_layers: 1, layer_types: null}";
  for (const Words& words :
       {Words{"run", fewer, "data.weights=" + folder, "batch={global: 1, seq: 4}", "--backend", "cpu"},
        Words{"plan", fewer, "weights=" + folder, "mesh=2", "src=R", "dst=S0"},
        Words{"plan", fewer, "checkpoint=" + folder, "dst={layout: hf}"},
        Words{"plan", "weights=" + folder, "mesh=2", "src=R", "dst=S0", "tensors=[{name: '*.0.*'}]"},
        Words{"checkpoint", "convert", folder, scratch / "out", "tensors=['*.0.*']"}}) {
    const Finished end = run_meshwright(words);
    EXPECT_THAT(end.out, Mentions("tensors that the job does not use", "model.layers.1.input_layernorm")) << end.err;
  }
}

TEST(CheckpointCommand, AModelLoadsIntoFusedWeightsInBlockOrder) {
  const TemporaryFolder scratch;
  const std::string model =
      "model={model_type: llama, vocab_size: 8, hidden_size: 8, intermediate_size: 4, num_hidden_layers: 1, "
      "num_attention_heads: 4, num_key_value_heads: 2, tie_word_embeddings: true}";
  std::vector<PatternedTensor> tensors = {{"model.embed_tokens.weight", {8, 8}}, {"model.norm.weight", {8}}};
  const std::pair<const char*, Shape> layer[] = {
      {"self_attn.q_proj", {8, 8}}, {"self_attn.k_proj", {4, 8}}, {"self_attn.v_proj", {4, 8}},
      {"self_attn.o_proj", {8, 8}}, {"mlp.gate_proj", {4, 8}},    {"mlp.up_proj", {4, 8}},
      {"mlp.down_proj", {8, 4}},    {"input_layernorm", {8}},     {"post_attention_layernorm", {8}}};
  for (const auto& [name, shape] : layer) tensors.push_back({fmt::format("model.layers.0.{}.weight", name), shape});
  write_patterned(scratch / "whole.safetensors", tensors);
  convert(scratch / "whole.safetensors", scratch / "dcp", CheckpointFormat::kTorch,
          "{mesh: 3, dst: S0, rename: {'*': 'net.*'}}");
  const Finished end = run_meshwright({"run", "checkpoint=" + scratch / "dcp", model, "rename={net.*: '*'}",
                                       "dst={layout: vllm, parallel: {tp: 2}}", "--backend", "cpu", "--check", "--save",
                                       scratch / "saved", "--dump", scratch / "dump"});
  ASSERT_EQ(end.status, 0) << end.err;
  EXPECT_EQ(open_checkpoint(scratch / "saved").tensors.size(), tensors.size());
  EXPECT_THAT(tensors_off_pattern(scratch / "saved"), IsEmpty());

  // Rank 1 has the lower half of gate, then the lower half of up.
  std::vector<double> wanted, fused(32);
  for (const char* name : {"model.layers.0.mlp.gate_proj.weight", "model.layers.0.mlp.up_proj.weight"}) {
    const std::vector<double> whole = checkpoint_pattern(name, {4, 8}, DType::kFloat32);
    wanted.insert(wanted.end(), whole.begin() + 16, whole.end());
  }
  const Checkpoint dumped = open_checkpoint(scratch / "dump/rank1.safetensors");
  CheckpointReader(dumped).read(dumped.tensor("model.layers.0.mlp.gate_up_proj.weight"), whole_region({4, 8}),
                                DType::kFloat64, fused.data());
  EXPECT_EQ(fused, wanted);
}

/// Ranks 0 and 1 run on alpha and rank 2 on beta. Each host has its own disk, at the same path.
class TwoHosts : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const char* folder : {"alpha/in", "beta/in", "disk"}) fs::create_directories(scratch_ / folder);
    if (launch({"--version"}).status != 0)
      GTEST_SKIP() << "this system does not allow user, network and mount namespaces";
  }

  void place(const std::string& fixture, const std::string& host, const Words& files) const {
    for (const std::string& file : files)
      fs::copy(checkpoint_fixture(fixture) + "/" + file, scratch_ / (host + "/in/" + file));
  }

  Finished launch(const Words& arguments) const {
    const std::string own_disk = R"sh(mount --bind "$0/$(hostname)" "$0/disk" && exec "$@")sh";
    // `env` runs whatever follows the variables.
    return run_meshwright(arguments, "",
                          {"bash", "tests/exec/runtime/two_hosts.sh", "keep", "unshare", "--mount", "bash", "-c",
                           own_disk, scratch_.path()});
  }

  Finished load_and_save(const std::string& format) const {
    return launch({"run", "checkpoint=" + scratch_ / "disk/in", "mesh=3", "dst=S0", "--backend", "cpu", "--meet",
                   "10.77.0.1:4000", "--check", "--json", "--save", scratch_ / "disk/out", "--to", format});
  }

  Words saved_on(const std::string& host) const { return LocalFolder(scratch_ / (host + "/out")).names(); }

  const TemporaryFolder scratch_;
};

TEST_F(TwoHosts, EachSeesHalfOfTheFilesAndSavesItsOwnPart) {
  place("dcp", "alpha", {"__0_0.distcp", "__3_0.distcp"});
  place("dcp", "beta", {"__1_0.distcp", "__2_0.distcp", ".metadata"});
  const Finished end = load_and_save("dcp");
  ASSERT_EQ(end.status, 0) << end.err;
  EXPECT_EQ(end.json()["check"].text(), "passed");
  EXPECT_THAT(saved_on("alpha"), ElementsAre(".metadata", "__0_0.distcp", "__1_0.distcp"));
  EXPECT_THAT(saved_on("beta"), ElementsAre(".metadata", "__2_0.distcp"));
  fs::copy(scratch_ / "beta/out/__2_0.distcp", scratch_ / "alpha/out");
  const Checkpoint saved = open_checkpoint(scratch_ / "alpha/out"), source = open_checkpoint(checkpoint_fixture("dcp"));
  EXPECT_EQ(saved.tensors.size(), source.tensors.size());
  EXPECT_EQ(CheckpointReader(saved).read(saved.items.at(1)), CheckpointReader(source).read(source.items.at(1)));
  EXPECT_THAT(tensors_off_pattern(scratch_ / "alpha/out"), IsEmpty());
}

TEST_F(TwoHosts, AHuggingFaceFolderIsGatheredOnTheFirst) {
  place("paddle", "alpha", {"1_0.distcp", "0.metadata", "0_0.distcp"});
  place("paddle", "beta", {"0_0.distcp"});
  fs::resize_file(scratch_ / "alpha/in/0_0.distcp", 100);
  const Finished end = load_and_save("hf");
  ASSERT_EQ(end.status, 0) << end.err;
  EXPECT_EQ(open_checkpoint(scratch_ / "alpha/out").tensors.size(), 7);
  EXPECT_THAT(tensors_off_pattern(scratch_ / "alpha/out"), IsEmpty());
  EXPECT_FALSE(fs::exists(scratch_ / "beta/out"));
}

TEST_F(TwoHosts, AFileOnNeitherOrMetadataThatDiffersIsRefused) {
  place("dcp", "alpha", {"__0_0.distcp", ".metadata"});
  place("dcp", "beta", {"__1_0.distcp", "__2_0.distcp"});
  const Finished lacking = load_and_save("dcp");
  EXPECT_EQ(lacking.status, 2);
  EXPECT_THAT(lacking.err, Mentions("__3_0.distcp: no rank can see it"));
  scratch_.write("beta/in/.metadata", "of another save");
  EXPECT_THAT(load_and_save("dcp").err, Mentions(".metadata", "ranks 0 and 2 see different versions"));
}

}  // namespace
}  // namespace meshwright::testing
