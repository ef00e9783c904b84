#include "model/checkpoint/load/planner.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>

#include "model/base/text.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/load/description.h"
#include "model/checkpoint/load/waves.h"
#include "model/checkpoint/views.h"
#include "model/plan/memory.h"

namespace meshwright {
namespace {

constexpr std::int64_t kLeastWindow = 1 << 20, kMostWindow = 64 << 20, kLeastPiece = 64 << 10;
/// Enough waves that the first read and the last send, which overlap nothing, are a small part of the time.
constexpr std::int64_t kWaves = 16;
/// The finer the pieces, the more even the readers; but each piece may go to every rank.
constexpr std::int64_t kMostPiecesPerReader = 64, kTransferBudget = 2'000'000;
/// The longer ring absorbs the unevenness of disk and network. `offload` puts it on the host.
constexpr int kShortRing = 2, kLongRing = 6;

struct Sizes {
  Staging staging;
  std::int64_t piece_bytes = 0;
  std::int64_t transfer_scratch = kMostWindow;
};

std::int64_t needed_bytes(const LoadJob& job) {
  std::int64_t bytes = 0;
  for (TensorId tensor = 0; tensor < std::ssize(job.tensors); ++tensor) {
    bytes += job.source(tensor).bytes();
    if (bytes > limits::kTensorBytes)
      throw InputError("{}: the tensors come to more than the limit of 1 PiB", job.checkpoint.path);
  }
  return bytes;
}

Sizes choose_sizes(const LoadJob& job) {
  const std::int64_t ranks = job.ranks, share = needed_bytes(job) / ranks;
  const std::int64_t pieces = std::clamp<std::int64_t>(kTransferBudget / (ranks * ranks), 2, kMostPiecesPerReader);
  const std::int64_t piece = std::max(kLeastPiece, share / pieces);
  Sizes sizes{{std::clamp(std::max(share / kWaves, 2 * piece), kLeastWindow, kMostWindow),
               job.offload ? kLongRing : kShortRing, job.offload ? kShortRing : kLongRing}};
  std::int64_t& window = sizes.staging.window_bytes;
  if (job.max_scratch) {
    window = std::min(window, *job.max_scratch / (sizes.staging.device_windows + 2));
    sizes.transfer_scratch = *job.max_scratch - window * sizes.staging.device_windows;
  }
  sizes.piece_bytes = std::min(piece, window / 2 - size_of(DType::kFloat64));
  return sizes;
}

Named<std::vector<std::string>> list_visible(const LoadJob& job) {
  std::vector<std::vector<std::string>> files(job.audiences.size());
  for (std::size_t file = 0; file < job.audience_of_file.size(); ++file)
    files[job.audience_of_file[file]].push_back(job.checkpoint.files[file].name);
  Named<std::vector<std::string>> visible;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (!job.audiences[i].empty()) visible.emplace_back(format_ranges(job.audiences[i]), std::move(files[i]));
  }
  return visible;
}

LoadDescription describe(const Plan& plan, const LoadJob& job, const std::vector<Piece>& pieces) {
  std::vector<std::int64_t> read(job.ranks);
  for (const Piece& piece : pieces) read[piece.reader] += piece.extent.size;
  std::int64_t device = 0, host = 0;
  for (const Program& program : plan.programs) {
    const std::int64_t windows = peak_memory(program, Space::kHost).total();
    device = std::max(device, peak_scratch(program) - windows);
    host = std::max(host, windows);
  }
  return {.format = name_of(job.checkpoint.format),
          .tensors = std::ssize(job.tensors),
          .needed_bytes = needed_bytes(job),
          .total_read_bytes = std::accumulate(read.begin(), read.end(), std::int64_t{0}),
          .read_bytes = *std::max_element(read.begin(), read.end()),
          .read_bytes_by_rank = read,
          .scratch_bytes = device,
          .host_scratch_bytes = host,
          .visible = list_visible(job),
          .missing = job.missing};
}

/// Of all that the plan's byte ranges rest on: each tensor's type and shape, and where its chunks lie.
std::string index_digest(const Plan& plan, const Checkpoint& checkpoint) {
  XXH64_hash_t digest = 0;
  const auto add = [&](const std::string& text) { digest = XXH3_64bits_withSeed(text.data(), text.size(), digest); };
  for (TensorId id = 0; id < std::ssize(plan.tensors); ++id) {
    const StoredTensor* tensor = checkpoint.find(plan.tensors[id].name_in_source());
    if (tensor == nullptr) return "";
    add(fmt::format("{} {} {}", name_of(tensor->dtype), tensor->foreign_type, format_shape(tensor->shape)));
    for (const Chunk& chunk : tensor->chunks) {
      const CheckpointFile& file = checkpoint.files[chunk.file];
      Shape place = chunk.strides;
      place.push_back(chunk.offset);
      for (const Interval& side : chunk.box) place.insert(place.end(), {side.start, side.size});
      add(file.name + file.fault + format_shape(place));
    }
  }
  return fmt::format("{:016x}", digest);
}

}  // namespace

Plan plan_reads(const LoadJob& load, const PlanContext& context) {
  Plan plan;
  plan.programs.resize(load.ranks);
  plan.program_of_rank.resize(load.ranks);
  std::iota(plan.program_of_rank.begin(), plan.program_of_rank.end(), 0);
  plan.tensors = load.tensors;
  for (std::int32_t file = 0; file < std::ssize(load.checkpoint.files); ++file)
    plan.files.push_back(load.checkpoint.path_of(file));
  const std::vector<ShardSet> dst = allocate(plan, load.dst, BufferKind::kOutput);

  const Sizes sizes = choose_sizes(load);
  const int domain_size = context.cluster.devices_per_node * context.cluster.nvlink.nodes;
  std::vector<Piece> pieces = cut_pieces(load, dst, sizes.piece_bytes, context.cancel);
  choose_readers(load, dst, domain_size, pieces);
  emit_waves(plan, load, dst, pieces, sizes.staging,
             {.domain_size = domain_size,
              .max_scratch = {sizes.transfer_scratch},
              .group_name = "load",
              .cancel = context.cancel});
  for (TensorId id = 0; id < std::ssize(plan.tensors); ++id) {
    if (load.source(id).name != plan.tensors[id].name) plan.tensors[id].stored_name = load.source(id).name;
  }
  plan.description = describe(plan, load, pieces);
  plan.extras.items = load.items;
  plan.unused = load.unused;
  plan.source_digest = index_digest(plan, load.checkpoint);
  return plan;
}

Checkpoint with_slices_of(const Plan& plan, Checkpoint checkpoint) {
  std::vector<std::string> names;
  for (const Tensor& tensor : plan.tensors) {
    if (!tensor.stored_name.empty()) names.push_back(tensor.stored_name);
  }
  add_slices(checkpoint, names);
  return checkpoint;
}

void require_unchanged(const Plan& plan, Folder& folder) {
  if (index_digest(plan, with_slices_of(plan, survey_checkpoint(folder))) == plan.source_digest) return;
  throw InputError("{}: it has changed since the plan was made, so the plan's byte ranges are wrong; plan again",
                   folder.given_path());
}

}  // namespace meshwright
