#include "model/checkpoint/faults.h"

#include <algorithm>

#include "model/base/error.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/views.h"

namespace meshwright {
namespace {

struct Cell {
  Box box;
  std::vector<const Box*> chunks;  // that touch it
};

/// Halves the cell at the median of the chunk edges that cross it. False if none does.
bool split_cell(const Cell& cell, std::vector<Cell>& pending) {
  for (std::size_t dim = 0; dim < cell.box.size(); ++dim) {
    const Interval range = cell.box[dim];
    std::vector<std::int64_t> edges;
    for (const Box* chunk : cell.chunks) {
      if ((*chunk)[dim].start > range.start) edges.push_back((*chunk)[dim].start);
      if ((*chunk)[dim].end() < range.end()) edges.push_back((*chunk)[dim].end());
    }
    if (edges.empty()) continue;
    const auto median = edges.begin() + std::ssize(edges) / 2;
    std::nth_element(edges.begin(), median, edges.end());
    for (const Interval half : {Interval{*median, range.end() - *median}, {range.start, *median - range.start}}) {
      Cell& part = pending.emplace_back(Cell{cell.box, {}});
      part.box[dim] = half;
      for (const Box* chunk : cell.chunks) {
        if ((*chunk)[dim].start < half.end() && (*chunk)[dim].end() > half.start) part.chunks.push_back(chunk);
      }
    }
    return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> find_coverage_fault(const StoredTensor& tensor, const Box& wanted) {
  if (stored::volume(wanted) == 0) return std::nullopt;
  std::vector<Cell> pending = {{wanted, {}}};
  for (const Chunk& chunk : chunks_near(tensor, wanted)) {
    if (stored::overlap(chunk.box, wanted)) pending[0].chunks.push_back(&chunk.box);
  }
  while (!pending.empty()) {
    const Cell cell = std::move(pending.back());
    pending.pop_back();
    if (split_cell(cell, pending) || cell.chunks.size() == 1) continue;
    if (cell.chunks.empty()) {
      return fmt::format("{} has a hole: no chunk covers {}", tensor.name, stored::describe(cell.box));
    }
    return fmt::format("{} has an overlap: chunks {} and {} both cover {}", tensor.name,
                       stored::describe(*cell.chunks[0]), stored::describe(*cell.chunks[1]),
                       stored::describe(cell.box));
  }
  return std::nullopt;
}

// NOLINTNEXTLINE(misc-no-recursion): scales have no scales
void require_readable(const Checkpoint& checkpoint, const StoredTensor& tensor, const Box& wanted) {
  const BlockScales* checked = nullptr;
  for (const Chunk& chunk : chunks_near(tensor, wanted)) {
    if (chunk.scales && chunk.scales.get() != checked) {
      checked = chunk.scales.get();
      require_readable(checkpoint, checked->values, stored::whole(checked->values.shape));
    }
    const std::string& fault = checkpoint.files[chunk.file].fault;
    if (fault.empty() || !stored::overlap(chunk.box, wanted)) continue;
    throw InputError("{}: {}; it holds part of {}", checkpoint.path_of(chunk.file), fault, tensor.name);
  }
  if (const auto fault = find_coverage_fault(tensor, wanted)) throw InputError("{}: {}", checkpoint.path, *fault);
}

std::vector<std::string> list_faults(const Checkpoint& checkpoint) {
  std::vector<std::string> faults;
  for (const CheckpointFile& file : checkpoint.files) {
    if (!file.fault.empty()) faults.push_back(fmt::format("{}: {}", file.name, file.fault));
  }
  for (const StoredTensor& tensor : checkpoint.tensors) {
    if (auto fault = find_coverage_fault(tensor, stored::whole(tensor.shape))) faults.push_back(std::move(*fault));
  }
  return faults;
}

}  // namespace meshwright
