#include "exec/runtime/checkpoint/save.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <numeric>

#include "exec/launch/peers.h"
#include "exec/runtime/checkpoint/outputs.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/file.h"
#include "model/checkpoint/write/staged_output.h"
#include "model/checkpoint/write/writer.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

std::vector<Value> gather(const ServiceCall& call, Value mine = {}) {
  std::vector<Rank> everyone(call.ranks);
  std::iota(everyone.begin(), everyone.end(), 0);
  return call.peers.all_gather(everyone, std::move(mine));
}

/// The lowest rank that shares this rank's destination. Each leaves a mark there, and looks for the others'.
Rank find_leader(const ServiceCall& call, const SaveOrder& order) {
  const fs::path folder = fs::path(StagedOutput::staging_path_for(order.options.path)).parent_path();
  const auto mark = [&](Rank rank) { return folder / fmt::format(".meshwright-{}-{}", order.token, rank); };
  std::error_code error;
  fs::create_directories(folder, error);
  if (access(folder.c_str(), W_OK | X_OK) != 0 || !fs::is_directory(folder, error)) {
    throw InputError("--save: {} is not a folder that can be written to", folder.string());
  }
  File(mark(call.peers.rank()), File::Mode::kWrite).sync();
  gather(call);
  Rank leader = 0;
  while (leader < call.peers.rank() && !fs::exists(mark(leader), error)) ++leader;
  gather(call);
  fs::remove(mark(call.peers.rank()), error);
  // A refusal ends every rank, so none may come before all the marks are gone.
  gather(call);
  return leader;
}

/// A format that keeps tensors whole lies at rank 0's destination alone; the others, at every rank's.
class Destination {
 public:
  Destination(const ServiceCall& call, const SaveOrder& order) {
    const bool at_rank_0 = order.options.output.keeps_tensors_whole();
    const Rank leader = find_leader(call, order);
    if (leader == call.peers.rank() && (leader == 0 || !at_rank_0)) {
      staged.emplace(order.options.path, order.is_file ? StagedOutput::Kind::kFile : StagedOutput::Kind::kFolder,
                     order.options.overwrite);
    }
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    // Hosts that write parts of one page over NFS can undo each other's work, so only rank 0's writes shared files.
    const std::vector<Value> places = gather(call, fmt::format("{} {}", leader, host.data()));
    for (const Value& place : places) writes_itself.push_back(!at_rank_0 || place == places[0]);
  }

  std::optional<StagedOutput> staged;  // on the one rank that answers for the folder
  std::vector<bool> writes_itself;     // by rank
};

class Saver {
 public:
  explicit Saver(const ServiceCall& call)
      : call_(call),
        rank_(call.peers.rank()),
        order_(read_save_order(*call.plan, call.request)),
        draft_(order_.contents, order_.options.output),
        destination_(call, order_),
        writer_(draft_, StagedOutput::staging_path_for(order_.options.path), order_.is_file) {
    for (OutputPart& part : output_parts(*call.plan, call.program->membership, rank_))
      parts_[part.tensor].push_back(std::move(part));
  }

  std::int64_t run() {
    for_own_files([&](std::int32_t file) { writer_.create(file); });
    gather(call_);
    draft_.output.keeps_tensors_whole() ? write_boxes() : write_chunks();
    gather(call_);
    for_own_files([&](std::int32_t file) { writer_.sync(file); });
    if (destination_.staged) writer_.write_small_files();
    // No host's part appears until every host's is on disk.
    gather(call_);
    if (destination_.staged) destination_.staged->commit();
    return bytes_;
  }

 private:
  template <typename Visit>
  void for_own_files(Visit&& visit) {
    for (std::int32_t file = 0; file < std::ssize(draft_.files); ++file) {
      if (draft_.files[file].owner == rank_) visit(file);
      call_.peers.progress();
    }
  }

  /// Reads a box that lies within one of the rank's parts.
  void download(std::size_t tensor, const Box& box, std::byte* to) {
    const std::vector<OutputPart>& parts = parts_[order_.ids[tensor]];
    const OutputPart& part = *std::find_if(
        parts.begin(), parts.end(), [&](const OutputPart& held) { return stored::overlap(held.box, box) == box; });
    read_output(*call_.memory, part, box, to);
    bytes_ += stored::volume(box) * size_of(part.dtype);
  }

  void write_chunks() {
    for (std::size_t index = 0; index < draft_.tensors.size(); ++index) {
      for (const Chunk& chunk : draft_.tensors[index].chunks) {
        if (draft_.files[chunk.file].owner != rank_) continue;
        writer_.write_chunk(draft_.tensors[index], chunk,
                            {[&](const Box& box, std::byte* to) { download(index, box, to); }});
      }
    }
  }

  void write_boxes() {
    for (std::size_t index = 0; index < draft_.tensors.size(); ++index) {
      const StoredTensor& tensor = order_.contents.tensors[index];
      for (const Chunk& held : tensor.chunks) {
        const Rank holder = held.file;
        if (holder != rank_ && (rank_ != 0 || destination_.writes_itself[holder])) continue;
        const Shape strides = stored::row_major_strides(stored::sizes(held.box));
        for (const Box& slab :
             stored::slabs_of(held.box, strides, CheckpointWriter::kSlabBytes / size_of(tensor.dtype))) {
          write_slab(index, slab, holder);
        }
      }
    }
  }

  /// A rank that cannot write it sends it to rank 0, when asked.
  void write_slab(std::size_t tensor, const Box& slab, Rank holder) {
    if (holder != rank_) {
      call_.peers.send_to(holder, {});
      slab_ = call_.peers.receive_from(holder).text();
    } else {
      slab_.resize(stored::volume(slab) * size_of(draft_.tensors[tensor].dtype));
      download(tensor, slab, reinterpret_cast<std::byte*>(slab_.data()));
    }
    if (destination_.writes_itself[rank_]) {
      writer_.write_box(draft_.tensors[tensor], slab, reinterpret_cast<const std::byte*>(slab_.data()));
    } else {
      call_.peers.receive_from(0);
      call_.peers.send_to(0, slab_);
    }
  }

  const ServiceCall& call_;
  const Rank rank_;
  const SaveOrder order_;
  const Draft draft_;
  Destination destination_;
  CheckpointWriter writer_;
  std::map<TensorId, std::vector<OutputPart>> parts_;
  std::string slab_;
  std::int64_t bytes_ = 0;
};

}  // namespace

Value check_save(const ServiceCall& call) {
  const Destination tried(call, read_save_order(*call.plan, call.request));
  return {};
}

Value save_outputs(const ServiceCall& call) { return Saver(call).run(); }

}  // namespace meshwright
