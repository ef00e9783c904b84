#include <algorithm>
#include <cmath>
#include <filesystem>

#include "model/base/document.h"
#include "model/base/field.h"
#include "model/base/files.h"
#include "model/base/statistics.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/job/job.h"
#include "tests/support/errors.h"
#include "tests/support/property.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

Value parsed(std::string_view text) { return parse_document(text, {.name = "job.yaml"}); }

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

Value random_value(Random& random, int depth) {
  const std::vector<std::string> texts{"",     "true", "1e3",  "a: b", "- x", "null", " pad ", "é\"\\", "#x",
                                       "*all", "0x10", "a\nb", "~",    "[1]", "no",   "1_000", "'",     "007"};
  Value value = random.chance() ? Value::list() : Value::map();
  switch (random.between(0, depth > 0 ? 5 : 3)) {
    case 0:
      return random.pick(texts);
    case 1:
      return random.between(-1000, 1000);
    case 2:
      return (random.unit() - 0.5) * std::pow(10.0, random.between(-20, 20));
    case 3:
      return random.chance();
    default:
      for (int i = random.between(0, 4); i > 0; --i) {
        if (value.is_list()) value.push(random_value(random, depth - 1));
        if (value.is_map()) value.set(random.pick(texts) + std::to_string(i), random_value(random, depth - 1));
      }
      return value;
  }
}

TEST(IndentedJson, KeepsAWholeFloatApartFromAnInteger) {
  EXPECT_EQ(to_json(parse_json(R"([0.0, 0, -2.0, 1e-05, 0.5])", {}), true), "[0.0, 0, -2.0, 1e-05, 0.5]");
}

TEST(Documents, WhatIsWrittenReadsBack) {
  for_all(300, [](Random& random) {
    const Value value = Value::map({{"key", random_value(random, 3)}});
    EXPECT_EQ(parsed(to_yaml(value)), value) << to_yaml(value);
    EXPECT_EQ(parsed(to_json(value, true)), value) << to_json(value);
    EXPECT_EQ(parse_json(to_json(value), {}), value) << to_json(value);
  });
}

TEST(Documents, FilesAsPeopleSaveThemReadLikeCleanOnes) {
  const TemporaryFolder folder;
  const Value clean = parsed("name: café\nshape: [4, 8]\n");
  for (const std::string& bytes :
       {std::string("\xEF\xBB\xBFname: café\r\n\r\nshape: [4, 8]\r\n"), std::string("name: caf\xE9\rshape: [4, 8]"),
        utf16(u"\uFEFFname: café\r\nshape: [4, 8]\r\n", false), utf16(u"\uFEFFname: café\nshape: [4, 8]\n", true)}) {
    EXPECT_EQ(load_document(folder.write("mon travail é.yaml", bytes)), clean);
  }
}

TEST(Documents, ErrorsNameTheFileAndLine) {
  EXPECT_THAT(error_of([] { parsed("a: 1\nb: [1, 2\nc: 3"); }), Mentions("job.yaml:"));
  EXPECT_THAT(error_of([] { parsed("a: 1\nb: 2\na: 3"); }), Mentions("job.yaml:3", "twice"));
}

std::vector<int> lines_in(const Value& value) {
  std::vector<int> lines = {value.line()};
  for (const Value& item : value.items()) std::ranges::copy(lines_in(item), std::back_inserter(lines));
  return lines;
}

TEST(Documents, LargeJsonReadsAsSmallJsonDoes) {
  const std::string padding(1 << 17, ' ');
  for_all(50, [&](Random& random) {
    const std::string text = to_json(Value::map({{"key", random_value(random, 3)}}), true);
    EXPECT_EQ(parsed(text + padding), parsed(text));
    EXPECT_EQ(lines_in(parsed(text + padding)), lines_in(parsed(text))) << text;
  });
  EXPECT_THAT(error_of([&] { parsed("[{\"a\": 1,\n\"a\": 2}]" + padding); }), Mentions("job.yaml:2", "twice"));
}

TEST(Documents, RefuseWhatIsPastTheLimits) {
  EXPECT_THAT(error_of([] { parsed(std::string(100'000, '[')); }), Mentions("job.yaml"));
  EXPECT_THAT(error_of([] { parse_json(std::string(100'000, '['), {.name = "big.json"}); }), Mentions("big.json"));
  std::string laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 12; ++i) {
    laughs += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  }
  EXPECT_THAT(error_of([&] { parsed(laughs); }), Mentions("limit"));
  EXPECT_THAT(error_of([] { read_file("/dev/zero", 1 << 20); }), Mentions("/dev/zero", "limit"));
}

TEST(Fields, NameTheFileLineKeyAndCause) {
  const Value job = parsed("kind: train\nparallel:\n  tp: two\n  Sequence-Parallel: yes\n  zeor: 1\n");
  const Field parallel = Field(job)["parallel"];
  EXPECT_TRUE(parallel["sequence_parallel"].flag());
  EXPECT_THAT(error_of([&] { parallel["tp"].integer(); }), Mentions("job.yaml:3", "parallel.tp", "two"));
  EXPECT_THAT(error_of([&] { parallel["dp"].integer(); }), Mentions("parallel.dp", "missing"));
  EXPECT_THAT(error_of([&] {
                parallel.allow_only({"tp", "zero", "sequence_parallel"});
              }),
              Mentions("job.yaml:5", "zeor", "did you mean 'zero'"));
}

TEST(Units, AreReadAsTheirStandardsDefineThem) {
  EXPECT_EQ(parse_bytes("64MiB"), 64.0 * 1024 * 1024);
  EXPECT_EQ(parse_bytes("1.5 GB"), 1.5e9);
  EXPECT_EQ(parse_bytes_per_second("400Gb/s"), 50e9);
  EXPECT_EQ(parse_bytes_per_second("50 GB/s"), 50e9);
  EXPECT_DOUBLE_EQ(parse_seconds("5us").value_or(0), 5e-6);
  EXPECT_EQ(parse_bytes("3 parsecs"), std::nullopt);
  EXPECT_EQ(parse_seconds("1,5ms"), std::nullopt);
}

TEST(Overrides, KeepAPresetAndItsOtherKeys) {
  Value job = parsed("cluster: dgx-h100\nparallel: {tp: 2, dp: 4}");
  apply_override(job, "cluster.nic.count=4");
  apply_override(job, "parallel.tp=8");
  apply_override(job, "shape=[4,8]");
  EXPECT_EQ(job, parsed("cluster: {preset: dgx-h100, nic: {count: 4}}\nparallel: {tp: 8, dp: 4}\nshape: [4, 8]"));
}

TEST(Paths, APresetStaysOneBesideAFileOrFolderOfItsName) {
  for (const bool folders : {true, false}) {
    const TemporaryFolder folder;
    for (const char* name : {"local", "gpt2", "fsdp", "auto", "rail", "hopper"}) {
      folders ? void(std::filesystem::create_directory(folder / name)) : void(folder.write(name, ""));
    }
    for (const char* text : {"{cluster: local, model: gpt2, framework: fsdp, pipeline: {schedule: auto}}",
                             "{cluster: {preset: local, network: {topology: rail}, nccl: {preset: hopper}}}"}) {
      const Value job = load_document(folder.write("job.yaml", text));
      EXPECT_EQ(to_json(with_absolute_paths(job)), to_json(job));
    }
  }
}

TEST(Paths, FilesAndAModelsOwnFolderBecomeAbsolute) {
  const TemporaryFolder folder;
  std::filesystem::create_directory(folder / "gpt2");
  for (const char* name : {"gpt2/config.json", "ours.yaml", "topo.txt"}) folder.write(name, "");
  const Value job = with_absolute_paths(load_document(folder.write(
      "job.yaml", "{model: gpt2, cluster: {preset: ours.yaml, topology: topo.txt}, data: {weights: gpt2}}")));
  EXPECT_EQ(job["model"].text(), folder / "gpt2");
  EXPECT_EQ(job["cluster"]["preset"].text(), folder / "ours.yaml");
  EXPECT_EQ(job["cluster"]["topology"].text(), folder / "topo.txt");
  EXPECT_EQ(job["data"]["weights"].text(), folder / "gpt2");
}

TEST(Text, CannotSteerATerminal) { EXPECT_EQ(printable("a\x1b[2Jb").find('\x1b'), std::string::npos); }

TEST(Statistics, QuantilesAreNumPys) {
  EXPECT_DOUBLE_EQ(quantile({10, 1, 4, 2}, 0.25), 1.75);
  EXPECT_DOUBLE_EQ(median({10, 1, 4, 2}), 3);
}

}  // namespace
}  // namespace meshwright::testing
