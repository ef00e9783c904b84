#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/checkpoint/checkpoint.h"

/// Stored tensors made of parts of others. Only the index changes: no data is read.
namespace meshwright {

/// A tensor of the same type, as yet without chunks.
StoredTensor empty_like(const StoredTensor& like, std::string name, Shape shape);

/// Sorts the chunks, which lets chunks_near search them.
void sort_chunks(StoredTensor& tensor);
/// At least the chunks that touch the box.
std::span<const Chunk> chunks_near(const StoredTensor& tensor, const Box& box);

/// Makes a box of `from` the box `to_box` of `to`. The two have the same sizes, but for leading dims of size one.
void graft(const StoredTensor& from, const Box& from_box, StoredTensor& to, const Box& to_box);

/// A box of a stored tensor.
struct TensorSlice {
  std::string name;
  Box box;
};

/// The name of a tensor of `dims` dims that is these slices, one below another, as Python would index them:
/// "qkv[3, 0:64, 0:512] + qkv[3, 96:160, 0:512]". A plan can so say where its tensors lie.
std::string name_of_slices(const std::vector<TensorSlice>& slices, std::size_t dims);
/// Adds a tensor for each such name, which moves the checkpoint's tensors. Other names are passed over.
void add_slices(Checkpoint& checkpoint, const std::vector<std::string>& names);

/// Dense tensors laid end to end, as ranks' partitions of a flat buffer are. Its errors are Malformed.
class FlatRanges {
 public:
  void append(const StoredTensor& part);
  /// Makes the elements from `start` a range of the row-major elements of `to`.
  void place(std::int64_t start, StoredTensor& to, Interval range) const;

  std::int64_t size() const { return parts_.empty() ? 0 : parts_.back().range.end(); }
  DType dtype() const { return dtype_; }

 private:
  struct Part {
    Interval range;
    std::int32_t file = 0;
    std::int64_t offset = 0;
  };

  std::vector<Part> parts_;
  DType dtype_ = DType::kFloat32;
};

}  // namespace meshwright
