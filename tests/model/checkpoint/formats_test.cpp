#include <gmock/gmock.h>

#include <filesystem>

#include "model/base/files.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/faults.h"
#include "model/checkpoint/file.h"
#include "model/checkpoint/formats/pickle_writer.h"
#include "model/checkpoint/formats/zip.h"
#include "model/checkpoint/write/draft.h"
#include "model/checkpoint/write/replicas.h"
#include "model/checkpoint/write/writer.h"
#include "tests/support/checkpoints.h"
#include "tests/support/errors.h"
#include "tests/support/property.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using enum CheckpointFormat;

void replace_all(std::string& bytes, std::string_view from, std::string_view to) {
  ASSERT_NE(bytes.find(from), std::string::npos);
  for (std::size_t at = bytes.find(from); at != std::string::npos; at = bytes.find(from, at + to.size()))
    bytes.replace(at, from.size(), to);
}

/// One float tensor "w" of zeros, in the given chunks.
void write_chunks(const std::string& folder, CheckpointFormat format, const Shape& shape, std::vector<Chunk> chunks) {
  const Draft draft({{{.name = "w", .shape = shape, .chunks = std::move(chunks)}}}, {format});
  CheckpointWriter writer(draft, folder, false);
  for (std::int32_t file = 0; file < std::ssize(draft.files); ++file) writer.create(file);
  for (const Chunk& chunk : draft.tensors[0].chunks)
    writer.write_chunk(draft.tensors[0], chunk, {[](const Box&, std::byte*) {}});
  writer.write_small_files();
}

TEST(Formats, ReadWhatTheRealLibrariesWrote) {
  const std::tuple<const char*, CheckpointFormat, std::size_t> fixtures[] = {
      {"dcp", kTorch, 10},         {"dcp-per-rank", kTorch, 3}, {"dcp-safetensors", kHuggingFace, 2},
      {"hf", kHuggingFace, 3},     {"paddle", kPaddle, 7},      {"paddle-safetensors", kPaddle, 7},
      {"paddle-flat", kPaddle, 2}, {"paddle-3.0", kPaddle, 7},  {"paddle-protocol-5", kPaddle, 7}};
  for (const auto& [name, format, tensors] : fixtures) {
    SCOPED_TRACE(name);
    const Checkpoint checkpoint = open_checkpoint(checkpoint_fixture(name));
    EXPECT_EQ(checkpoint.format, format);
    EXPECT_EQ(checkpoint.tensors.size(), tensors);
    EXPECT_THAT(list_faults(checkpoint), IsEmpty());
    EXPECT_THAT(tensors_off_pattern(checkpoint_fixture(name)), IsEmpty());
  }
}

TEST(Formats, KeepShapesTypesStridesAndNesting) {
  const Checkpoint torch = open_checkpoint(checkpoint_fixture("dcp"));
  EXPECT_EQ(torch.tensor("optim.step").shape, Shape{});
  EXPECT_EQ(torch.tensor("model.one").shape, Shape{1});
  EXPECT_EQ(torch.tensor("model.tiny").dtype, DType::kFloat8E4M3);
  EXPECT_EQ(torch.tensor("model.transposed").chunks[0].strides, (Shape{1, 3}));
  EXPECT_EQ(torch.tensor("model.grid").path, (NestedPath{"model", "grid"}));
  EXPECT_EQ(torch.items.at(1).path, (NestedPath{"optim", "groups", 0, "lr"}));
  EXPECT_EQ(open_checkpoint(checkpoint_fixture("paddle")).tensor("model.columns").dtype, DType::kBFloat16);
}

TEST(Formats, EveryFileThatIsMissingOrCutShortIsNamed) {
  for (const char* fixture : {"dcp", "paddle", "hf"}) {
    for (const CheckpointFile& file : open_checkpoint(checkpoint_fixture(fixture)).files) {
      MemoryFolder folder(checkpoint_fixture(fixture));
      for (std::int64_t length = file.bytes - 1; length >= 0; length -= 37) {
        folder.files[file.name].resize(length);
        EXPECT_THAT(list_faults(survey_checkpoint(folder)), ElementsAre(Mentions(file.name, "truncated"))) << length;
      }
      folder.files.erase(file.name);
      EXPECT_THAT(list_faults(survey_checkpoint(folder)), ElementsAre(Mentions(file.name, "missing")));
    }
  }
}

TEST(Formats, APathThatLeavesTheFolderIsRefused) {
  const std::array<const char*, 4> cases[] = {{"dcp", ".metadata", "__1_0.distcp", "../_0.distcp"},
                                              {"paddle", "0.metadata", "1_0.distcp", "/etc/hosts"},
                                              {"hf", "model.safetensors.index.json", "model-00001", "a/../../b"}};
  for (const auto& [fixture, metadata, name, outside] : cases) {
    MemoryFolder folder(checkpoint_fixture(fixture));
    replace_all(folder.files[metadata], name, outside);
    EXPECT_THAT(error_of([&] { survey_checkpoint(folder); }),
                Mentions(metadata, outside, "leaves the checkpoint's folder"));
  }
}

TEST(Formats, OnePaddleArrayCannotPassForTwoChunks) {
  MemoryFolder folder(checkpoint_fixture("paddle"));
  replace_all(folder.files["0.metadata"], "1_0.distcp", "0_0.distcp");
  EXPECT_THAT(error_of([&] { survey_checkpoint(folder); }), Mentions("0.metadata", "two chunks of model."));
}

TEST(Formats, HolesAndOverlapsAreFound) {
  for (const CheckpointFormat format : {kTorch, kPaddle}) {
    const TemporaryFolder holed, doubled;
    write_chunks(holed.path(), format, {6, 2}, {{{{0, 2}, {0, 2}}, 0}, {{{3, 3}, {0, 2}}, 1}});
    EXPECT_THAT(list_faults(open_checkpoint(holed.path())), ElementsAre("w has a hole: no chunk covers [2:3, 0:2]"));
    EXPECT_THAT(error_of([&] { convert(holed.path(), holed / "out", kHuggingFace); }), Mentions("w has a hole"));
    write_chunks(doubled.path(), format, {6}, {{{{0, 4}}, 0}, {{{3, 3}}, 1}});
    EXPECT_THAT(list_faults(open_checkpoint(doubled.path())), ElementsAre(Mentions("overlap", "[3:4]")));
  }
}

TEST(Formats, ArraysThatDisagreeWithOldMetadataAreRefused) {
  for (const auto& [format, file] : {std::pair(kTorch, "__0_0.distcp"), {kPaddle, "0_0.distcp"}}) {
    const TemporaryFolder earlier, later;
    write_chunks(earlier.path(), format, {2, 6}, {});
    write_chunks(later.path(), format, {3, 4}, {});
    earlier.write(file, read_file(later / file));
    EXPECT_THAT(error_of([&] { open_checkpoint(earlier.path()); }), Mentions(file, "w", "metadata says"));
  }
}

TEST(Formats, IndexingReadsNoTensorData) {
  for (const CheckpointFormat format : {kHuggingFace, kTorch, kPaddle}) {
    const TemporaryFolder scratch;
    write_chunks(scratch.path(), format, {1 << 20}, {});
    MemoryFolder folder(scratch.path());
    EXPECT_EQ(survey_checkpoint(folder).tensors.size(), 1);
    EXPECT_LT(folder.bytes_read, 16 << 10);
  }
}

TEST(Formats, AChunkPast4GiBIsFoundAgain) {
  for (const CheckpointFormat format : {kTorch, kPaddle}) {
    const TemporaryFolder scratch;
    const Draft draft({{{.name = "a", .shape = {5, 1 << 28}}, {.name = "b", .shape = {3}}}}, {format});
    // A sparse file, with only the bytes around the data.
    const File file(scratch / draft.files[0].name, File::Mode::kWrite);
    for (const auto& [offset, bytes] : draft.files[0].literals) file.write(offset, bytes);
    for (const StoredTensor& tensor : draft.tensors) {
      const Envelope around = draft.envelope(tensor, tensor.chunks[0].box, 0);
      file.write(tensor.chunks[0].offset - std::ssize(around.before), around.before);
      file.write(tensor.chunks[0].offset + tensor.bytes(), around.after);
    }
    CheckpointWriter(draft, scratch.path(), false).write_small_files();
    const Checkpoint read = open_checkpoint(scratch.path());
    for (const int i : {0, 1}) EXPECT_EQ(read.tensors.at(i).chunks.at(0).offset, draft.tensors[i].chunks[0].offset);
  }
}

TEST(Pickles, ACallIsDataAndIsNeverMade) {
  const TemporaryFolder scratch;
  using namespace pickled;
  scratch.write(".metadata", document(2, call(global("os", "mkdir"), text(scratch / "made"))));
  EXPECT_THAT(error_of([&] { open_checkpoint(scratch.path()); }), Mentions(".metadata", "not the metadata"));
  EXPECT_FALSE(std::filesystem::exists(scratch / "made"));
}

TEST(Pickles, IntegersOfEveryWidthComeBack) {
  const Shape numbers = {0, 255, 256, -1, INT32_MAX, std::int64_t{INT32_MAX} + 1, INT64_MIN};
  const TemporaryFolder scratch;
  const std::string bytes = pickled::document(2, pickled::integers(numbers));
  LocalFolder folder(scratch.write("numbers", bytes));
  FileWindow window(folder, "numbers", std::ssize(bytes));
  EXPECT_EQ(Pickle(window, {0, std::ssize(bytes)}).root().integers(), numbers);
}

TEST(Zip, TheCrcIsTheStandardOne) { EXPECT_EQ(update_crc(update_crc(0, "1234", 4), "56789", 5), 0xcbf43926); }

TEST(Boxes, SlabsOfAnyStridesTileTheBoxWithinTheLimit) {
  for_all(300, [](Random& random) {
    Shape shape(random.between(0, 3)), strides;
    for (std::int64_t& size : shape) {
      size = random.between(1, 7);
      strides.push_back(random.between(0, 20));
    }
    const std::int64_t most = random.between(1, 40);
    StoredTensor tiled{.name = "slabs", .shape = shape};
    for (const Box& slab : stored::slabs_of(stored::whole(shape), strides, most)) {
      EXPECT_LE(std::max(stored::volume(slab), stored::span(stored::sizes(slab), strides)), most);
      tiled.chunks.push_back({slab});
    }
    EXPECT_EQ(find_coverage_fault(tiled, stored::whole(shape)), std::nullopt);
  });
}

TEST(Replicas, FlatSlicesCutAtDifferentPlacesAreSavedOnce) {
  for_all(100, [](Random& random) {
    StoredTensor tensor{.name = "w", .shape = {4, 3, 5}};
    Holders holders;
    for (const Rank first : {0, 2}) {
      const int cut = random.between(0, 60);
      for (const auto& placed : stored::boxes_of_range(stored::whole(tensor.shape), {0, cut}))
        holders[placed.box].push_back(first);
      for (const auto& placed : stored::boxes_of_range(stored::whole(tensor.shape), {cut, 60 - cut}))
        holders[placed.box].push_back(first + 1);
    }
    SaverChoice().assign(tensor, holders);
    EXPECT_EQ(find_coverage_fault(tensor, stored::whole(tensor.shape)), std::nullopt);
  });
}

}  // namespace
}  // namespace meshwright::testing
