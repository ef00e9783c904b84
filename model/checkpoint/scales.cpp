#include "model/checkpoint/scales.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "model/base/error.h"
#include "model/base/rounding.h"
#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/faults.h"
#include "model/checkpoint/reader.h"
#include "model/checkpoint/strided.h"

namespace meshwright {
namespace {

/// So many blocks of a row of them are quantised at once.
constexpr std::int64_t kBlocksAtOnce = 32;

/// How many of `size` elements each of `count` scales covers: a power of two, with a short last block, or else an
/// equal part. 0 if neither fits.
std::int64_t block_size(std::int64_t size, std::int64_t count) {
  if (count < 1 || count > size) return 0;
  const auto power = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(divide_up(size, count))));
  if (divide_up(size, power) == count) return power;
  return size % count == 0 ? size / count : 0;
}

/// The scales get as many dims as the weight. Where they fit no blocks, `block` is left empty.
BlockScales blocks_of(const StoredTensor& weight, StoredTensor values) {
  if (values.shape.size() > weight.shape.size()) return {std::move(values)};
  values.shape.resize(weight.shape.size(), 1);
  for (Chunk& chunk : values.chunks) {
    chunk.box.resize(weight.shape.size(), {0, 1});
    chunk.strides.resize(weight.shape.size(), 1);
  }
  Shape block;
  for (std::size_t dim = 0; dim < weight.shape.size(); ++dim)
    block.push_back(block_size(weight.shape[dim], values.shape[dim]));
  if (std::find(block.begin(), block.end(), 0) != block.end()) block.clear();
  return {std::move(values), std::move(block)};
}

std::vector<float> read_scales(CheckpointReader& reader, const StoredTensor& values, const Box& box) {
  std::vector<float> scales(stored::volume(box));
  const Shape strides = stored::row_major_strides(stored::sizes(box));
  reader.read(values, box, DType::kFloat32, reinterpret_cast<std::byte*>(scales.data()), strides);
  // MXFP8 keeps the exponent alone.
  if (values.dtype == DType::kUInt8) {
    for (float& scale : scales) scale = std::ldexp(1.0F, static_cast<int>(scale) - 127);
  }
  return scales;
}

Box blocks_covering(Box box, const Shape& block) {
  for (std::size_t dim = 0; dim < box.size(); ++dim) {
    const std::int64_t first = box[dim].start / block[dim];
    box[dim] = {first, divide_up(box[dim].end(), block[dim]) - first};
  }
  return box;
}

Shape written_block(std::size_t dims) {
  Shape block(dims, 1);
  block[dims - 1] = block[dims - 2] = kScaleBlock;
  return block;
}

/// A few whole blocks of a weight, side by side.
struct Band {
  Box blocks, box;
  std::vector<float> values, scales;

  std::int64_t width() const { return box.back().size; }
};

template <typename Visit>
void for_each_band(CheckpointReader& reader, const StoredTensor& weight, const Box& blocks, DType dtype, Visit visit) {
  const float largest = dtype == DType::kFloat8E4M3 ? 448 : 57344;
  const Shape block = written_block(blocks.size());
  // Strides under which no slab has two rows of blocks.
  Shape apart(blocks.size(), kBlocksAtOnce);
  apart.back() = 1;
  Band band;
  for (const Box& some : stored::slabs_of(blocks, apart, kBlocksAtOnce)) {
    band.blocks = band.box = some;
    for (std::size_t dim = 0; dim < some.size(); ++dim) {
      const std::int64_t start = some[dim].start * block[dim];
      band.box[dim] = {start, std::min(some[dim].end() * block[dim], weight.shape[dim]) - start};
    }
    band.values.resize(stored::volume(band.box));
    reader.read(weight, band.box, DType::kFloat32, reinterpret_cast<std::byte*>(band.values.data()),
                stored::row_major_strides(stored::sizes(band.box)));
    // Magnitudes order as their bits do, with a NaN above all.
    std::vector<std::int32_t> most(some.back().size);
    for (std::int64_t row = 0; row < std::ssize(band.values); row += band.width()) {
      for (std::int64_t column = 0; column < band.width(); column += kScaleBlock) {
        std::int32_t bits = most[column / kScaleBlock];
        for (std::int64_t i = row + column, end = row + std::min(column + kScaleBlock, band.width()); i < end; ++i)
          bits = std::max(bits, std::bit_cast<std::int32_t>(band.values[i]) & INT32_MAX);
        most[column / kScaleBlock] = bits;
      }
    }
    band.scales.clear();
    for (const std::int32_t bits : most) {
      const auto magnitude = std::bit_cast<float>(bits);
      if (!std::isfinite(magnitude))
        throw InputError("{} holds an infinity or a NaN in {}, so it has no scale", weight.name,
                         stored::describe(band.box));
      band.scales.push_back(magnitude == 0 ? 1 : std::max(magnitude / largest, std::numeric_limits<float>::min()));
    }
    visit(band);
  }
}

}  // namespace

bool is_scaled(const StoredTensor& tensor) {
  return std::any_of(tensor.chunks.begin(), tensor.chunks.end(), [](const Chunk& chunk) { return chunk.scales; });
}

std::vector<const StoredTensor*> scale_tensors_of(const Checkpoint& checkpoint, const StoredTensor& weight) {
  std::vector<const StoredTensor*> found;
  if (size_of(weight.dtype) > 1) return found;
  const std::string module = weight.name.substr(0, weight.name.rfind('.') + 1);
  for (const std::string& name : {weight.name + std::string(kScaleSuffix), weight.name + "_scale",
                                  module + "input_scale", module + "activation_scale"}) {
    const StoredTensor* scales = checkpoint.find(name);
    if (scales != nullptr && (!found.empty() || name.starts_with(weight.name))) found.push_back(scales);
  }
  return found;
}

void link_scales(Checkpoint& checkpoint) {
  for (StoredTensor& weight : checkpoint.tensors) {
    if (!is_float8(weight.dtype) || weight.shape.empty()) continue;
    const std::vector<const StoredTensor*> found = scale_tensors_of(checkpoint, weight);
    if (found.empty()) continue;
    const auto scales = std::make_shared<const BlockScales>(blocks_of(weight, *found.front()));
    for (Chunk& chunk : weight.chunks)
      std::tie(chunk.scales, chunk.origin) = std::pair(scales, stored::starts(chunk.box));
  }
}

void apply_scales(CheckpointReader& reader, const Chunk& chunk, const Box& part, std::span<float> values) {
  const Shape& block = chunk.scales->block;
  const std::size_t dims = chunk.origin.size();
  if (block.empty() || !(is_floating(chunk.scales->values.dtype) || chunk.scales->values.dtype == DType::kUInt8))
    throw InputError("{}: its type or shape fits no blocks of its weight", chunk.scales->values.name);
  Box box;  // the part, in the weight that the scales were made for
  for (std::size_t dim = 0; dim < dims; ++dim) {
    box.push_back({chunk.origin[dim], 1});
    if (dim + part.size() < dims) continue;
    const std::size_t own = dim + part.size() - dims;
    box[dim] = {chunk.origin[dim] + part[own].start - chunk.box[own].start, part[own].size};
  }
  const Box blocks = blocks_covering(box, block);
  const Shape strides = stored::row_major_strides(stored::sizes(blocks));
  const std::vector<float> scales = read_scales(reader, chunk.scales->values, blocks);
  const Interval columns = box.back();
  for (std::int64_t row = 0; row * columns.size < std::ssize(values); ++row) {
    std::int64_t first = -blocks.back().start, rest = row;
    for (std::size_t dim = dims - 1; dim-- > 0; rest /= box[dim].size)
      first += ((box[dim].start + rest % box[dim].size) / block[dim] - blocks[dim].start) * strides[dim];
    for (std::int64_t column = columns.start; column < columns.end();) {
      const float scale = scales[first + column / block.back()];
      const std::int64_t end = std::min(columns.end(), (column / block.back() + 1) * block.back());
      for (float& value : values.subspan(row * columns.size + column - columns.start, end - column)) value *= scale;
      column = end;
    }
  }
}

bool is_quantized_by_name(std::string_view name, const Shape& shape) {
  if (shape.size() != 2 && !(shape.size() == 3 && glob_matches("*experts.*_proj", name))) return false;
  const auto matches = [&](const char* pattern) { return glob_matches(pattern, name); };
  const auto spared = {"optimizer.*", "*embed*", "*lm_head*",     "output.weight", "*output_layer*", "*wte.*",
                       "*wpe.*",      "score.*", "*.gate.weight", "*_gate.weight", "*router*",       "*norm*",
                       "*bias",       "*_scale", "*_scale_inv",   "*lora_*"};
  return std::none_of(spared.begin(), spared.end(), matches);
}

Shape scales_shape(const Shape& weight) {
  return stored::sizes(blocks_covering(stored::whole(weight), written_block(weight.size())));
}

void read_quantized(CheckpointReader& reader, const StoredTensor& weight, const Box& box, DType dtype, std::byte* to) {
  const Shape strides = stored::row_major_strides(stored::sizes(box));
  for_each_band(reader, weight, blocks_covering(box, written_block(box.size())), dtype, [&](Band& band) {
    for (std::int64_t row = 0; row < std::ssize(band.values); row += band.width()) {
      for (std::int64_t column = 0; column < band.width(); column += kScaleBlock) {
        const float scale = band.scales[column / kScaleBlock];
        for (float& value : std::span(band.values).subspan(row + column, std::min(kScaleBlock, band.width() - column)))
          value /= scale;
      }
    }
    const Box part = stored::overlap(band.box, box).value_or(box);
    const Shape own = stored::row_major_strides(stored::sizes(band.box));
    stored::Walk(stored::sizes(part), own, strides)
        .copy(reinterpret_cast<const std::byte*>(&band.values[stored::offset_within(part, band.box, own)]),
              DType::kFloat32, to + stored::offset_within(part, box, strides), dtype);
  });
}

void read_new_scales(CheckpointReader& reader, const StoredTensor& weight, const Box& box, DType dtype, std::byte* to) {
  const Shape strides = stored::row_major_strides(stored::sizes(box));
  for_each_band(reader, weight, box, dtype, [&](const Band& band) {
    std::memcpy(to + stored::offset_within(band.blocks, box, strides) * sizeof(float), band.scales.data(),
                band.scales.size() * sizeof(float));
  });
}

}  // namespace meshwright
