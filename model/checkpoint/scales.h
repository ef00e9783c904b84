#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/checkpoint/checkpoint.h"

/// FP8 weights with a scale for each block, as DeepSeek-V3, transformers, vLLM and SGLang keep them.
namespace meshwright {

class CheckpointReader;

/// Of the scales that we write.
inline constexpr std::int64_t kScaleBlock = 128;
inline constexpr std::string_view kScaleSuffix = "_scale_inv";

constexpr bool is_float8(DType dtype) { return is_floating(dtype) && size_of(dtype) == 1; }
/// Whether the stored elements mean something only with their scales.
bool is_scaled(const StoredTensor& tensor);

/// Ties each FP8 tensor to `<name>_scale_inv` or `<name>_scale`, which scale the tensor, its rows or its blocks.
void link_scales(Checkpoint& checkpoint);
/// The tensors that belong to a quantised weight: its scales, and those of its input.
std::vector<const StoredTensor*> scale_tensors_of(const Checkpoint& checkpoint, const StoredTensor& weight);

/// Multiplies the row-major values of a part of a scaled chunk by their scales.
void apply_scales(CheckpointReader& reader, const Chunk& chunk, const Box& part, std::span<float> values);

/// Going by its name and shape, whether an FP8 model quantises it: a linear layer's weight, but not the embedding,
/// the output head or a router.
bool is_quantized_by_name(std::string_view name, const Shape& shape);
Shape scales_shape(const Shape& weight);
/// These fill `to`, row-major, with a box of the weight in `dtype`, or with a box of its float32 scales.
void read_quantized(CheckpointReader& reader, const StoredTensor& weight, const Box& box, DType dtype, std::byte* to);
void read_new_scales(CheckpointReader& reader, const StoredTensor& weight, const Box& box, DType dtype, std::byte* to);

}  // namespace meshwright
