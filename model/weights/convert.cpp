#include "model/weights/convert.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <future>
#include <mutex>
#include <thread>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/checksums.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/reader.h"
#include "model/checkpoint/scales.h"
#include "model/checkpoint/write/contents.h"
#include "model/checkpoint/write/replicas.h"
#include "model/checkpoint/write/staged_output.h"
#include "model/checkpoint/write/writer.h"
#include "model/weights/model_output.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kMostThreads = 8;

OutputFormat read_output_format(const ConvertRequest& request, const Field& keys, CheckpointFormat source) {
  const bool is_written = source == CheckpointFormat::kTorch || source == CheckpointFormat::kPaddle;
  OutputFormat output{request.format.value_or(request.destination.ends_with(".safetensors")
                                                  ? CheckpointFormat::kSafetensors
                                              : is_written ? source
                                                           : CheckpointFormat::kHuggingFace)};
  if (const Field size = keys["max_shard_size"]) {
    if (output.format != CheckpointFormat::kHuggingFace) size.fail("goes with --to hf");
    output.max_shard_bytes = size.bytes();
  }
  if (const Field version = keys["paddle_version"]) {
    if (output.format != CheckpointFormat::kPaddle) version.fail("goes with --to paddle");
    const std::string text = version.text() + ".0";
    const auto major = parse_integer(split(text, '.')[0]), minor = parse_integer(split(text, '.')[1]);
    if (!major || !minor) version.fail("give a release such as 3.1");
    output.paddle_before_3_2 = std::pair(*major, *minor) < std::pair<std::int64_t, std::int64_t>(3, 2);
  }
  return output;
}

void hold(Holders& holders, const Region& region, Rank rank) {
  for (const auto& placed : stored::boxes_of(region)) holders[placed.box].push_back(rank);
}

/// By tensor. Without a layout, each file of the source stands for a rank.
std::vector<Holders> holders_of(const Selection& selection) {
  std::vector<Holders> holders(selection.tensors.size());
  if (selection.model_layout) {
    for (const Holding& holding : selection.model_layout->holdings)
      hold(holders[holding.tensor], holding.region, holding.rank);
    return holders;
  }
  for (std::size_t i = 0; i < holders.size(); ++i) {
    const std::optional<Layout>& layout = selection.tensors[i].layout;
    if (!layout) {
      if (selection.tensors[i].form == WantedTensor::Form::kScales) continue;
      for (const Chunk& chunk : selection.tensors[i].source->chunks) holders[i][chunk.box] = {chunk.file};
      continue;
    }
    for (std::size_t position = 0; position < layout->mesh.ranks.size(); ++position) {
      hold(holders[i], region_at(selection.tensors[i].shape(), *layout, position), layout->mesh.ranks[position]);
    }
  }
  return holders;
}

/// Shares the chunks of a draft out among threads.
class Copier {
 public:
  Copier(const ConvertRequest& request, const Checkpoint& source, const Selection& selection, const Draft& draft)
      : request_(request), source_(source), selection_(selection), draft_(draft), ledger_(source) {
    for (std::size_t tensor = 0; tensor < draft.tensors.size(); ++tensor) {
      total_ += draft.tensors[tensor].bytes();
      for (const Chunk& chunk : draft.tensors[tensor].chunks) chunks_.emplace_back(tensor, &chunk);
    }
  }

  void run(const CheckpointWriter& writer, Conversion& conversion) {
    std::vector<std::future<std::int64_t>> threads;
    for (unsigned i = 0; i < std::clamp(std::thread::hardware_concurrency(), 2U, kMostThreads); ++i) {
      threads.push_back(std::async(std::launch::async, [&] { return work(writer); }));
    }
    for (auto& thread : threads) conversion.bytes_read += thread.get();
    conversion.bytes_read += ledger_.settle([this] { advance(0); });
    conversion.checksums = ledger_.touched();
    conversion.overflows.assign(overflows_.begin(), overflows_.end());
    conversion.bytes = total_;
  }

 private:
  std::int64_t work(CheckpointWriter writer) {
    CheckpointReader reader(source_, &ledger_);
    try {
      for (std::size_t task = next_++; task < chunks_.size(); task = next_++) {
        const auto [tensor, chunk] = chunks_[task];
        const std::int64_t before = reader.overflows();
        writer.write_chunk(draft_.tensors[tensor], *chunk, slabs_from(reader, selection_.tensors[tensor]));
        if (reader.overflows() == before) continue;
        const std::lock_guard lock(mutex_);
        overflows_[draft_.tensors[tensor].name] += reader.overflows() - before;
      }
    } catch (...) {
      next_ = chunks_.size();
      throw;
    }
    return reader.bytes_read();
  }

  SlabSource slabs_from(CheckpointReader& reader, const WantedTensor& tensor) {
    using enum WantedTensor::Form;
    return {[&](const Box& box, std::byte* to) {
              if (tensor.form == kQuantized)
                return read_quantized(reader, *tensor.source, box, tensor.quantized_as, to);
              if (tensor.form == kScales) return read_new_scales(reader, *tensor.source, box, tensor.quantized_as, to);
              reader.read(*tensor.source, box, tensor.dtype, to, stored::row_major_strides(stored::sizes(box)));
            },
            [&](const Box& box, const File& to, std::int64_t offset) {
              return tensor.form == kCast && tensor.dtype == tensor.source->dtype &&
                     reader.copy(*tensor.source, box, to, offset);
            },
            [this](std::int64_t bytes) { advance(bytes); }};
  }

  void advance(std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    done_ += bytes;
    if (request_.progress) request_.progress(done_, total_);
  }

  const ConvertRequest& request_;
  const Checkpoint& source_;
  const Selection& selection_;
  const Draft& draft_;
  ChecksumLedger ledger_;
  std::map<std::string, std::int64_t> overflows_;
  std::vector<std::pair<std::size_t, const Chunk*>> chunks_;
  std::atomic<std::size_t> next_ = 0;
  std::mutex mutex_;
  std::int64_t done_ = 0;
  std::int64_t total_ = 0;
};

std::vector<std::string> notes_on_scales(const Selection& selection, bool asked_for_float8) {
  const auto quantized =
      std::count_if(selection.tensors.begin(), selection.tensors.end(),
                    [](const WantedTensor& tensor) { return tensor.form == WantedTensor::Form::kQuantized; });
  std::vector<std::string> notes;
  if (selection.widened > 0)
    notes.push_back(fmt::format("Multiplied the scales into {}.", format_count(selection.widened, "FP8 tensor")));
  if (quantized > 0 || asked_for_float8) {
    notes.push_back(
        fmt::format("Quantised {}, with a scale for each block of {} x {}. Embeddings, heads, routers and "
                    "vectors keep their types.",
                    format_count(quantized, "linear weight"), kScaleBlock, kScaleBlock));
  }
  return notes;
}

}  // namespace

Conversion convert_checkpoint(const ConvertRequest& request, const Field& given) {
  std::vector<std::string> known = selection_keys();
  known.insert(known.end(), {"max_shard_size", "paddle_version", "experts", "transformer_impl", "stack_layers"});
  given.allow_only(known);
  LocalFolder folder(request.source);
  Checkpoint source = survey_checkpoint(folder);
  OutputFormat output = read_output_format(request, given, source.format);
  Conversion conversion{source.format, output.format};
  ModelOutput model(given, folder, source, output.format);
  const Field keys = model.keys();
  WeightSelection selection = select_weights(keys, source);
  refuse_to_replace(source, request.destination);
  model.pack(selection);
  conversion.notes = notes_on_scales(selection, keys["dtype"] && is_float8(read_dtype(keys["dtype"])));

  CheckpointContents contents = carry_over(folder, source, selection);
  model.describe(contents, source, selection, conversion.notes);
  if (output.format == CheckpointFormat::kMegatron) output.format = CheckpointFormat::kTorch;
  SaverChoice savers;
  const std::vector<Holders> holders = holders_of(selection);
  for (std::size_t i = 0; i < contents.tensors.size(); ++i) {
    if ((selection.tensors[i].layout || selection.model_layout) && output.keeps_tensors_whole()) {
      keys["dst"].fail("{} holds each tensor whole; give --to dcp or --to paddle for a layout", name_of(output.format));
    }
    savers.assign(contents.tensors[i], holders[i]);
  }
  std::error_code ignored;
  const bool is_file = output.format == CheckpointFormat::kSafetensors && !request.destination.ends_with('/') &&
                       !fs::is_directory(request.destination, ignored);
  const Draft draft(contents, output);
  conversion.tensors = std::ssize(draft.tensors);
  conversion.files = std::ssize(draft.files);
  conversion.left_out = list_left_out(contents, output, is_file);
  conversion.missing = selection.missing;
  conversion.unused = selection.unused;

  StagedOutput staged(request.destination, is_file ? StagedOutput::Kind::kFile : StagedOutput::Kind::kFolder,
                      request.overwrite);
  const CheckpointWriter writer(draft, staged.staging_path(), is_file);
  for (std::int32_t file = 0; file < conversion.files; ++file) writer.create(file);
  Copier(request, source, selection, draft).run(writer, conversion);
  for (std::int32_t file = 0; file < conversion.files; ++file) writer.sync(file);
  writer.write_small_files();
  staged.commit();
  return conversion;
}

}  // namespace meshwright
