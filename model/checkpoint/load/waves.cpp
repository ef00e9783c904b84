#include "model/checkpoint/load/waves.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/base/rounding.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/strided.h"

namespace meshwright {
namespace {

constexpr StreamId kSendStream = 0, kReadStream = 1, kUploadStream = 2;

/// A piece, and where it lies in its wave's windows.
struct Staged {
  const Piece* piece = nullptr;
  std::int64_t host = 0;
  /// Where it goes straight into the reader's own shard, if nobody else needs it.
  std::optional<Address> home;
  /// Else, as it was in the file, and row-major. The two differ for a transposed chunk.
  std::int64_t raw = 0;
  std::int64_t packed = 0;
};

struct Wave {
  std::vector<Staged> pieces;
  std::int64_t host_bytes = 0;
  std::int64_t device_bytes = 0;
  OpIndex read = kNone, uploaded = kNone, sent = kNone;  // the last op of each stage
};

/// The offset of `bytes` more in a window, aligned for their elements.
std::int64_t claim(std::int64_t& used, std::int64_t bytes, std::int64_t width) {
  const std::int64_t offset = round_up(used, width);
  used = offset + bytes;
  return offset;
}

stored::Walk packing_of(const Piece& piece) {
  const Shape sizes = stored::sizes(piece.box);
  return {sizes, piece.chunk->strides, stored::row_major_strides(sizes)};
}

/// One rank's waves and their windows.
class Reader {
 public:
  Reader(Program& program, const LoadJob& job, const std::vector<ShardSet>& dst, const Staging& staging)
      : program_(program), job_(job), dst_(dst), staging_(staging) {}

  std::size_t waves() const { return waves_.size(); }

  void add(const Piece& piece) {
    const std::int64_t width = size_of(job_.source(piece.tensor).dtype);
    const std::int64_t repacked = packing_of(piece).axes.empty() ? 0 : stored::volume(piece.box) * width;
    if (waves_.empty() ||
        std::max(waves_.back().host_bytes, waves_.back().device_bytes) + width + piece.extent.size + repacked >
            staging_.window_bytes) {
      waves_.emplace_back();
    }
    Wave& wave = waves_.back();
    Staged staged{&piece, claim(wave.host_bytes, piece.extent.size, width),
                  repacked == 0 ? home_of(piece) : std::nullopt};
    if (!staged.home) staged.raw = staged.packed = claim(wave.device_bytes, piece.extent.size, width);
    if (repacked > 0) staged.packed = claim(wave.device_bytes, repacked, width);
    wave.pieces.push_back(staged);
  }

  void read(std::size_t index, Label label) {
    if (index >= waves_.size()) return;
    Wave& wave = waves_[index];
    const Address window = window_of(host_, staging_.host_windows, index, wave.host_bytes, Space::kHost);
    std::map<std::int32_t, std::vector<FileAccess::Range>> files;
    for (const Staged& staged : wave.pieces) {
      const Interval extent = staged.piece->extent;
      std::vector<FileAccess::Range>& ranges = files[staged.piece->chunk->file];
      if (!ranges.empty() && ranges.back().file_offset + ranges.back().bytes == extent.start &&
          ranges.back().at.offset + ranges.back().bytes == staged.host) {
        ranges.back().bytes += extent.size;
      } else {
        ranges.push_back({extent.start, window + staged.host, extent.size});
      }
    }
    OpIndex window_free = index >= host_.size() ? waves_[index - host_.size()].uploaded : kNone;
    for (auto& [file, ranges] : files) {
      wave.read =
          append(FileAccess{file, false, std::move(ranges)}, kReadStream, {std::exchange(window_free, kNone)}, label);
    }
  }

  /// Adds what it leaves on the device to the moves, by tensor.
  void upload(std::size_t index, Label label,
              std::map<TensorId, std::vector<std::pair<const Piece*, Address>>>& uploaded) {
    if (index >= waves_.size()) return;
    Wave& wave = waves_[index];
    const Address from{host_[index % host_.size()]};
    const Address to = wave.device_bytes > 0 ? window_of(device_, staging_.device_windows, device_waves_.size(),
                                                         wave.device_bytes, Space::kDevice)
                                             : Address{};
    Copy copy;
    std::map<DType, Copy> repacks;
    for (const Staged& staged : wave.pieces) {
      const Piece& piece = *staged.piece;
      add_run(copy, from + staged.host, staged.home.value_or(to + staged.raw), piece.extent.size);
      if (!staged.home) uploaded[piece.tensor].emplace_back(&piece, to + staged.packed);
      if (staged.raw == staged.packed) continue;
      const DType dtype = job_.source(piece.tensor).dtype;
      const stored::Walk walk = packing_of(piece);
      repacks.try_emplace(dtype, Copy{{}, dtype, dtype})
          .first->second.moves.push_back({to + staged.raw, to + staged.packed, walk.run, walk.axes});
    }
    const bool reuses = wave.device_bytes > 0 && device_waves_.size() >= device_.size();
    const OpIndex window_free = reuses ? waves_[device_waves_[device_waves_.size() - device_.size()]].sent : kNone;
    wave.uploaded = append(std::move(copy), kUploadStream, {wave.read, window_free}, label);
    for (auto& [dtype, repack] : repacks) wave.uploaded = append(std::move(repack), kUploadStream, {}, label);
    if (wave.device_bytes > 0) device_waves_.push_back(index);
  }

  void before_sends(std::size_t index) {
    if (index < waves_.size() && waves_[index].device_bytes > 0)
      append(Mark{}, kSendStream, {waves_[index].uploaded}, {});
  }
  void after_sends(std::size_t index) {
    if (index < waves_.size()) waves_[index].sent = static_cast<OpIndex>(program_.ops().size()) - 1;
  }

 private:
  /// Only for whole rows of a shard of one box, which are one run and interleave with nothing else.
  std::optional<Address> home_of(const Piece& piece) const {
    const ShardSet& set = dst_[piece.tensor];
    const Shard& shard = set.shards[piece.wanters.front()];
    if (piece.wanters.size() > 1 || shard.rank != piece.reader || set.dtype != job_.source(piece.tensor).dtype)
      return std::nullopt;
    Box box;
    for (std::size_t dim = 0; dim < shard.region.size(); ++dim) {
      if (shard.region[dim].size() != 1 || (dim > 0 && shard.region[dim][0] != piece.box[dim])) return std::nullopt;
      box.push_back(shard.region[dim][0]);
    }
    if (stored::overlap(box, piece.box) != piece.box) return std::nullopt;
    return shard.at +
           stored::offset_within(piece.box, box, stored::row_major_strides(stored::sizes(box))) * size_of(set.dtype);
  }

  /// The ring's window for a turn, grown to hold `bytes`.
  Address window_of(std::vector<BufferId>& ring, int windows, std::size_t turn, std::int64_t bytes, Space space) {
    ring.resize(windows, kNone);
    BufferId& buffer = ring[turn % windows];
    if (buffer == kNone)
      buffer = program_.add_buffer({.name = "window", .lifetime = Lifetime::kPersistent, .space = space});
    program_.buffers[buffer].bytes = std::max(program_.buffers[buffer].bytes, bytes);
    return {buffer};
  }

  static void add_run(Copy& copy, Address from, Address to, std::int64_t bytes) {
    Move* last = copy.moves.empty() ? nullptr : &copy.moves.back();
    if (last != nullptr && last->from + last->run == from && last->to + last->run == to) {
      last->run += bytes;
    } else {
      copy.moves.push_back({from, to, bytes});
    }
  }

  OpIndex append(decltype(Op::action) action, StreamId stream, std::vector<OpIndex> waits, Label label) {
    std::erase(waits, kNone);
    program_.ops().push_back({std::move(action), stream, std::move(waits), label});
    return static_cast<OpIndex>(program_.ops().size()) - 1;
  }

  Program& program_;
  const LoadJob& job_;
  const std::vector<ShardSet>& dst_;
  const Staging& staging_;
  std::vector<Wave> waves_;
  std::vector<std::size_t> device_waves_;  // those that have used a device window
  std::vector<BufferId> host_, device_;
};

ShardedMove move_of(const LoadJob& job, TensorId tensor, const ShardSet& dst,
                    const std::vector<std::pair<const Piece*, Address>>& pieces) {
  ShardedMove move{job.tensors[tensor].name, {{}, job.source(tensor).dtype}, {{}, dst.dtype}};
  std::vector<bool> wants(dst.shards.size());
  for (const auto& [piece, at] : pieces) {
    move.src.shards.push_back({piece->reader, stored::region_of(piece->box), at});
    for (const std::int32_t shard : piece->wanters) wants[shard] = true;
  }
  for (std::size_t shard = 0; shard < wants.size(); ++shard) {
    if (wants[shard]) move.dst.shards.push_back(dst.shards[shard]);
  }
  return move;
}

}  // namespace

void emit_waves(Plan& plan, const LoadJob& job, const std::vector<ShardSet>& dst, const std::vector<Piece>& pieces,
                const Staging& staging, TransferOptions options) {
  std::vector<Reader> readers;
  for (Program& program : plan.programs) readers.emplace_back(program, job, dst, staging);
  std::size_t waves = 0;
  for (const Piece& piece : pieces) {
    readers[piece.reader].add(piece);
    waves = std::max(waves, readers[piece.reader].waves());
  }
  const Label reading{plan.add_name("read")}, uploading{plan.add_name("upload")};
  options.label = {plan.add_name("send")};
  options.stream = kSendStream;
  options.fill_only_held = true;
  for (Reader& reader : readers) {
    for (int wave = 0; wave < staging.host_windows; ++wave) reader.read(wave, reading);
  }
  for (std::size_t wave = 0; wave < waves; ++wave) {
    std::map<TensorId, std::vector<std::pair<const Piece*, Address>>> uploaded;
    for (Reader& reader : readers) {
      reader.upload(wave, uploading, uploaded);
      reader.read(wave + staging.host_windows, reading);
      reader.before_sends(wave);
    }
    std::vector<ShardedMove> moves;
    for (const auto& [tensor, staged] : uploaded) moves.push_back(move_of(job, tensor, dst[tensor], staged));
    if (!moves.empty()) emit_transfers(plan, moves, options);
    for (Reader& reader : readers) reader.after_sends(wave);
  }
}

}  // namespace meshwright
