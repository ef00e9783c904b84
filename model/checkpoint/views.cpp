#include "model/checkpoint/views.h"

#include <algorithm>
#include <utility>

#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/formats/common.h"

namespace meshwright {
namespace {

/// False if the text is no slice of a stored tensor that fits below `to`.
bool append_slice(const Checkpoint& checkpoint, std::string_view text, StoredTensor& to) {
  const std::size_t open = text.rfind('[');
  const StoredTensor* from = open != std::string_view::npos ? checkpoint.find(text.substr(0, open)) : nullptr;
  if (from == nullptr || !text.ends_with(']')) return false;
  Box box;
  Shape sizes;
  for (const std::string_view side : split(text.substr(open + 1, text.size() - open - 2), ',')) {
    const auto ends = split(side, ':');
    const std::int64_t start = parse_integer(ends.front()).value_or(-1), last = parse_integer(ends.back()).value_or(-1);
    const bool index = ends.size() == 1;
    if (box.size() == from->shape.size() || start < 0 || last < start || (index && !sizes.empty()) ||
        last > from->shape[box.size()] - (index ? 1 : 0))
      return false;
    box.push_back({start, index ? 1 : last - start});
    if (!index) sizes.push_back(last - start);
  }
  if (box.size() != from->shape.size() || sizes.empty()) return false;
  if (to.shape.empty()) {
    to = empty_like(*from, to.name, sizes);
    to.shape[0] = 0;
  }
  if (to.dtype != from->dtype || !std::equal(sizes.begin() + 1, sizes.end(), to.shape.begin() + 1, to.shape.end()))
    return false;
  Box place = stored::whole(sizes);
  place[0].start = std::exchange(to.shape[0], to.shape[0] + sizes[0]);
  graft(*from, box, to, place);
  return true;
}

}  // namespace

StoredTensor empty_like(const StoredTensor& like, std::string name, Shape shape) {
  return {std::move(name), std::move(shape), like.dtype, like.foreign_type};
}

void sort_chunks(StoredTensor& tensor) {
  std::stable_sort(tensor.chunks.begin(), tensor.chunks.end(),
                   [](const Chunk& a, const Chunk& b) { return a.box < b.box; });
  tensor.tallest_chunk = 0;
  for (const Chunk& chunk : tensor.chunks) {
    if (!chunk.box.empty()) tensor.tallest_chunk = std::max(tensor.tallest_chunk, chunk.box[0].size);
  }
}

std::span<const Chunk> chunks_near(const StoredTensor& tensor, const Box& box) {
  const std::vector<Chunk>& all = tensor.chunks;
  if (tensor.tallest_chunk == 0 || all.size() < 2) return all;
  const auto first = std::partition_point(all.begin(), all.end(), [&](const Chunk& chunk) {
    return chunk.box[0].start + tensor.tallest_chunk <= box[0].start;
  });
  return {first, std::partition_point(first, all.end(),
                                      [&](const Chunk& chunk) { return chunk.box[0].start < box[0].end(); })};
}

void graft(const StoredTensor& from, const Box& from_box, StoredTensor& to, const Box& to_box) {
  for (const Chunk& chunk : chunks_near(from, from_box)) {
    const std::optional<Box> part = stored::overlap(chunk.box, from_box);
    if (!part) continue;
    const std::int64_t skipped = stored::offset_within(*part, chunk.box, chunk.strides);
    Chunk moved{to_box,
                chunk.file,
                chunk.offset + skipped * size_of(from.dtype),
                Shape(to_box.size(), stored::span(stored::sizes(*part), chunk.strides)),
                chunk.scales,
                chunk.origin};
    for (std::size_t back = 1; back <= from_box.size(); ++back) {
      const std::size_t dim = from_box.size() - back;
      if (back <= moved.origin.size())
        moved.origin[moved.origin.size() - back] += (*part)[dim].start - chunk.box[dim].start;
      if (back > to_box.size()) continue;
      Interval& side = moved.box[to_box.size() - back];
      side = {side.start + (*part)[dim].start - from_box[dim].start, (*part)[dim].size};
      moved.strides[to_box.size() - back] = chunk.strides[dim];
    }
    to.chunks.push_back(std::move(moved));
  }
  to.tallest_chunk = 0;
}

std::string name_of_slices(const std::vector<TensorSlice>& slices, std::size_t dims) {
  std::vector<std::string> terms;
  for (const auto& [name, box] : slices) {
    std::vector<std::string> sides;
    for (const Interval& side : box) {
      sides.push_back(sides.size() + dims < box.size() ? std::to_string(side.start)
                                                       : fmt::format("{}:{}", side.start, side.end()));
    }
    terms.push_back(fmt::format("{}[{}]", name, join(sides, ", ")));
  }
  return join(terms, " + ");
}

void add_slices(Checkpoint& checkpoint, const std::vector<std::string>& names) {
  std::map<std::string, StoredTensor> added;
  for (const std::string& name : names) {
    if (!name.ends_with(']') || checkpoint.find(name) != nullptr) continue;
    StoredTensor tensor{name};
    const auto terms = split(name, '+');
    if (std::all_of(terms.begin(), terms.end(), [&](auto term) { return append_slice(checkpoint, term, tensor); })) {
      sort_chunks(tensor);
      added.emplace(name, std::move(tensor));
    }
  }
  std::vector<StoredTensor>& all = checkpoint.tensors;
  const auto before = std::ssize(all);
  for (auto& [name, tensor] : added) all.push_back(std::move(tensor));
  std::inplace_merge(all.begin(), all.begin() + before, all.end(),
                     [](const StoredTensor& a, const StoredTensor& b) { return a.name < b.name; });
}

void FlatRanges::append(const StoredTensor& part) {
  if (part.chunks.empty()) return;
  const Chunk& chunk = part.chunks.front();
  if (chunk.strides != stored::row_major_strides(part.shape) || !part.foreign_type.empty())
    throw Malformed("holds {} with gaps, or in an unsupported type", part.name);
  if (!parts_.empty() && part.dtype != dtype_) throw Malformed("the partitions of {} differ in type", part.name);
  dtype_ = part.dtype;
  parts_.push_back({{size(), elements(part.shape)}, chunk.file, chunk.offset});
}

void FlatRanges::place(std::int64_t start, StoredTensor& to, Interval range) const {
  if (range.size > size() - start) throw Malformed("its partitions end before {} does", to.name);
  const Box whole = stored::whole(to.shape);
  const Shape strides = stored::row_major_strides(to.shape);
  const std::int64_t shift = range.start - start, end = start + range.size;
  auto part = std::partition_point(parts_.begin(), parts_.end(), [&](const Part& p) { return p.range.end() <= start; });
  for (; part != parts_.end() && part->range.start < end; ++part) {
    const std::int64_t first = std::max(start, part->range.start), count = std::min(end, part->range.end()) - first;
    for (auto& [box, position] : stored::boxes_of_range(whole, {first + shift, count})) {
      const std::int64_t skipped = position - shift - part->range.start;
      to.chunks.push_back({std::move(box), part->file, part->offset + skipped * size_of(dtype_), strides});
    }
  }
}

}  // namespace meshwright
