#include "model/checkpoint/write/replicas.h"

#include <algorithm>

#include "model/checkpoint/boxes.h"

namespace meshwright {
namespace {

std::vector<Box> not_yet_saved(const Box& box, const std::vector<Chunk>& saved) {
  std::vector<Box> parts = {box};
  for (const Chunk& chunk : saved) {
    std::vector<Box> rest;
    for (const Box& part : parts) {
      for (Box& left : stored::subtract(part, chunk.box)) rest.push_back(std::move(left));
    }
    parts = std::move(rest);
  }
  return parts;
}

}  // namespace

void SaverChoice::assign(StoredTensor& tensor, const Holders& holders) {
  // Replicas in flat buckets may be cut at different places, and then overlap without being equal.
  std::int64_t held = 0;
  for (const auto& [box, ranks] : holders) held += stored::volume(box);
  const bool disjoint = held <= elements(tensor.shape);
  tensor.chunks.clear();
  for (const auto& [box, ranks] : holders) {
    const Rank saver =
        *std::min_element(ranks.begin(), ranks.end(), [&](Rank a, Rank b) { return bytes_[a] < bytes_[b]; });
    for (Box& part : disjoint ? std::vector<Box>{box} : not_yet_saved(box, tensor.chunks)) {
      bytes_[saver] += stored::volume(part) * size_of(tensor.dtype);
      tensor.chunks.push_back({std::move(part), saver});
    }
  }
}

}  // namespace meshwright
