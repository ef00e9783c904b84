#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "exec/backend.h"
#include "exec/cpu/elements.h"

namespace meshwright::cpu {

/// An MwCopy, ready to run on the calling thread. It leaves the condition to its caller.
class BoxCopy {
 public:
  explicit BoxCopy(const MwCopy& copy);

  void run() const;

 private:
  /// Unlike in an MwMove, strides count bytes, and there is always an axis.
  struct Box {
    const std::byte* from = nullptr;
    std::byte* to = nullptr;
    std::int64_t run = 0;
    std::vector<MwAxis> axes;
  };

  void run_axis(const Box& box, std::size_t axis, const std::byte* from, std::byte* to) const;
  void compute_row(const std::byte* from, std::byte* to, std::int64_t count) const;

  std::vector<Box> boxes_;
  std::int64_t from_size_;
  std::int64_t to_size_;
  std::vector<std::byte> filler_;  // a block of the fill value, if there is one
  CastRun cast_ = nullptr;
  CombineRun combine_ = nullptr;
  ScaleRun scale_ = nullptr;
  double multiply_;
  double divide_;
};

}  // namespace meshwright::cpu
