#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "model/base/files.h"
#include "model/checkpoint/reader.h"
#include "model/checkpoint/selection.h"
#include "tests/support/checkpoints.h"
#include "tests/support/errors.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using enum CheckpointFormat;

class Convert : public ::testing::Test {
 protected:
  std::string refusal(const std::string& keys) const {
    return error_of([&] { convert(dcp_, out_, kTorch, keys); });
  }
  Conversion overwrite(std::function<void(std::int64_t, std::int64_t)> progress = {}) const {
    return convert_checkpoint({dcp_, out_, kHuggingFace, true, std::move(progress)}, Field(Value()));
  }
  std::ptrdiff_t entries() const { return std::distance(fs::directory_iterator(scratch_.path()), {}); }

  const TemporaryFolder scratch_;
  const std::string dcp_ = checkpoint_fixture("dcp"), out_ = scratch_ / "out";
};

TEST_F(Convert, EveryFormatGoesToEveryOther) {
  for (const CheckpointFormat first : {kSafetensors, kHuggingFace, kTorch, kPaddle}) {
    const std::string between = scratch_ / name_of(first);
    convert(dcp_, between, first);
    for (const CheckpointFormat second : {kSafetensors, kHuggingFace, kTorch, kPaddle}) {
      const std::string last = between + "-" + name_of(second);
      SCOPED_TRACE(last);
      EXPECT_EQ(convert(between, last, second).tensors, 10);
      EXPECT_EQ(open_checkpoint(last).format, second);
      EXPECT_THAT(tensors_off_pattern(last), IsEmpty());
    }
  }
}

TEST_F(Convert, TensorsOfManySlabsTakeAnyLayout) {
  write_patterned(scratch_ / "big.safetensors", {{"big", {1200, 1000}}, {"scalar", {}}});
  convert(scratch_ / "big.safetensors", scratch_ / "fused", kPaddle, "{mesh: 2, dst: ['Shard(1, split_factor=2)']}");
  EXPECT_EQ(open_checkpoint(scratch_ / "fused").tensor("big").chunks.size(), 4);
  const Conversion rows = convert(scratch_ / "fused", out_, kTorch, "{mesh: 2x2, dst: [R, S0]}");
  EXPECT_EQ(rows.bytes_read, rows.bytes);
  EXPECT_THAT(cut_dims(open_checkpoint(out_).tensor("big")), ElementsAre(0));
  EXPECT_THAT(tensors_off_pattern(out_), IsEmpty());
}

TEST_F(Convert, LikeSavedKeepsEachCutDimAndLeavesReplicasWhole) {
  convert(checkpoint_fixture("paddle"), out_, kTorch, "dst: {like: saved, mesh: 3}");
  const Checkpoint result = open_checkpoint(out_);
  EXPECT_THAT(cut_dims(result.tensor("model.columns")), ElementsAre(1));
  EXPECT_EQ(result.tensor("model.columns").chunks.size(), 3);
  EXPECT_THAT(cut_dims(result.tensor("model.mask")), IsEmpty());
  EXPECT_EQ(result.tensor("model.one").shape, Shape{1});
}

TEST_F(Convert, ItemsSurviveWhereTheyCanAndAreListedWhereTheyCannot) {
  EXPECT_THAT(convert(dcp_, scratch_ / "hf", kHuggingFace).left_out,
              ElementsAre("optim.groups.0.betas", "optim.groups.0.lr"));
  EXPECT_THAT(convert(dcp_, out_, kTorch).left_out, IsEmpty());
  const Checkpoint before = open_checkpoint(dcp_), after = open_checkpoint(out_);
  EXPECT_EQ(CheckpointReader(after).read(after.items.at(1)), CheckpointReader(before).read(before.items.at(1)));
  EXPECT_EQ(after.items[1].path, before.items[1].path);
}

TEST_F(Convert, AFolderKeepsItsConfigurationAndOptimiserStateApart) {
  write_patterned(scratch_ / "in/model.safetensors", {{"a", {100}}, {"b", {100}}, {"optimizer.step", {}}});
  scratch_.write("in/config.json", "{}");
  convert(scratch_ / "in", out_, kHuggingFace, "max_shard_size: 500");
  EXPECT_THAT(LocalFolder(out_).names(),
              ElementsAre("config.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors",
                          "model.safetensors.index.json", "optimizer.safetensors"));
  EXPECT_EQ(open_checkpoint(out_).tensors.size(), 3);
}

TEST_F(Convert, SelectsRenamesAndCastsOnlyFloats) {
  const Conversion done = convert(
      dcp_, out_, kSafetensors,
      "{rename: {'model.*': 'net.*.w'}, tensors: [net.embed.w, 'net.c*', lost], dtype: bf16, allow_missing: true}");
  EXPECT_THAT(done.missing, ElementsAre("lost"));
  const Checkpoint result = open_checkpoint(out_);
  EXPECT_EQ(result.tensors.size(), 2);
  EXPECT_EQ(result.tensor("net.embed.w").dtype, DType::kBFloat16);
  EXPECT_EQ(result.tensor("net.cube.w").dtype, DType::kInt64);
}

TEST_F(Convert, ABlanketCastSparesAnOptimisersCounters) {
  write_patterned(scratch_ / "in.safetensors", {{"optimizer.batches", {1}},
                                                {"optimizer.clean_steps", {1}},
                                                {"optimizer.loss_scale", {1}},
                                                {"optimizer.step", {1}},
                                                {"state.w.step", {}},
                                                {"w", {1}}});
  convert(scratch_ / "in.safetensors", out_, kHuggingFace, "dtype: bf16");
  const Checkpoint result = open_checkpoint(out_);
  for (const StoredTensor& tensor : result.tensors)
    EXPECT_EQ(tensor.dtype, tensor.name == "w" ? DType::kBFloat16 : DType::kFloat32) << tensor.name;
}

TEST_F(Convert, TheConfigFollowsACast) {
  write_patterned(scratch_ / "in/model.safetensors", {{"w", {4}}});
  const std::string config = R"({"torch_dtype": "bfloat16", "limit": Infinity, "text": {"dtype":"float32"}})";
  scratch_.write("in/config.json", config);
  convert(scratch_ / "in", scratch_ / "same", kHuggingFace);
  EXPECT_EQ(LocalFolder(scratch_ / "same").read_all("config.json"), config);
  convert(scratch_ / "in", out_, kHuggingFace, "dtype: fp16");
  EXPECT_EQ(LocalFolder(out_).read_all("config.json"),
            R"({"torch_dtype": "float16", "limit": Infinity, "text": {"dtype":"float16"}})");
}

TEST_F(Convert, RefusesByNameBeforeWriting) {
  EXPECT_THAT(refusal("tensors: [model.embd]"), Mentions("has no tensor model.embd", "did you mean 'model.embed'"));
  EXPECT_THAT(refusal("tensors: [{name: model.embed, shape: [4, 11]}]"), Mentions("model.embed", "[11, 4]", "[4, 11]"));
  EXPECT_THAT(refusal("rename: {'model.*': same}"), Mentions("would both be named same"));
  EXPECT_THAT(refusal("{mesh: 2, dst: [P]}"), Mentions("partial"));
  EXPECT_THAT(refusal("{mesh: 2, dst: [S1]}"), Mentions("model.mask", "cuts dim 1"));
  EXPECT_EQ(entries(), 0);
}

TEST_F(Convert, OverwritesOnlyWhenToldAndOnlyACheckpoint) {
  convert(dcp_, out_, kPaddle);
  EXPECT_THAT(refusal("{}"), Mentions("exists", "--overwrite"));
  scratch_.write("out/thesis.tex", "");
  EXPECT_THAT(error_of([&] { overwrite(); }), Mentions("never replaced"));
  fs::remove(scratch_ / "out/thesis.tex");
  overwrite();
  EXPECT_THAT(LocalFolder(out_).names(), ElementsAre("model.safetensors"));
  const ConvertRequest in_place{out_ + "/model.safetensors", out_, kTorch, true};
  EXPECT_THAT(error_of([&] { convert_checkpoint(in_place, Field(Value())); }), Mentions("holds the source"));
}

TEST_F(Convert, OverwritingLosesNoFileOfTheUsers) {
  convert(dcp_, out_, kPaddle);
  scratch_.write("out/eval_results.json", "[1]");
  scratch_.write("out/adapter_config.json", "{}");
  overwrite();
  EXPECT_THAT(LocalFolder(out_).names(), ElementsAre("eval_results.json", "model.safetensors"));
  EXPECT_EQ(LocalFolder(out_).read_all("eval_results.json"), "[1]");
  scratch_.write("out/my_ids.safetensors", "");
  EXPECT_THAT(error_of([&] { overwrite(); }), Mentions("my_ids.safetensors", "never replaced"));
}

TEST_F(Convert, AKillLeavesTheEarlierOutputAndTheNextRunClearsUp) {
  convert(dcp_, out_, kPaddle);
  EXPECT_EXIT(overwrite([](std::int64_t, std::int64_t) { std::raise(SIGKILL); }), ::testing::KilledBySignal(SIGKILL),
              "");
  EXPECT_EQ(open_checkpoint(out_).format, kPaddle);
  EXPECT_THAT(tensors_off_pattern(out_), IsEmpty());
  EXPECT_EQ(entries(), 2);
  overwrite();
  EXPECT_EQ(entries(), 1);
}

TEST_F(Convert, RunningOutOfSpaceLeavesTheEarlierOutputAndNothingElse) {
  convert(dcp_, out_, kPaddle);
  const auto with_little_space = [&] {
    const rlimit limit{512, 512};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    std::_Exit(error_of<RunError>([&] { overwrite(); }).find("cannot write it") != std::string::npos ? 0 : 1);
  };
  EXPECT_EXIT(with_little_space(), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(open_checkpoint(out_).format, kPaddle);
  EXPECT_EQ(entries(), 1);
}

}  // namespace
}  // namespace meshwright::testing
