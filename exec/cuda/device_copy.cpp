#include "exec/cuda/device_copy.h"

#include <array>
#include <bit>

#include "exec/cpu/elements.h"
#include "exec/cuda/launches.h"

namespace meshwright::cuda {
namespace {

using std::int64_t;

constexpr int64_t kWidest = sizeof(WidestUnit);

int64_t widest_unit_dividing(std::uint64_t bits) { return int64_t{1} << std::countr_zero(bits | kWidest); }

class TableBuilder {
 public:
  /// A fill reads the same pattern for every unit.
  TableBuilder(const MwCopy& copy, const void* pattern)
      : pattern_(static_cast<const char*>(pattern)),
        from_size_(pattern != nullptr ? 0 : size_of(static_cast<DType>(copy.from_dtype))),
        to_size_(size_of(static_cast<DType>(copy.to_dtype))) {}

  void add_elements(const MwMove& move) { add(move, 0, move.run, to_size_); }

  /// Units are as wide as the rows' alignment allows. What they leave of each row becomes a box of narrower ones.
  void add_bytes(const MwMove& move) {
    auto bits = reinterpret_cast<std::uint64_t>(source(move)) | reinterpret_cast<std::uint64_t>(move.to);
    for (const MwAxis& axis : axes_of(move)) bits |= axis.from_stride * from_size_ | axis.to_stride * to_size_;
    const int64_t unit = widest_unit_dividing(bits);
    const int64_t rest = move.run * to_size_ % unit;
    const int64_t body = move.run - rest / to_size_;
    add(move, 0, body, unit);
    add(move, body, move.run - body, widest_unit_dividing(rest));
  }

  BoxTable finish(Memory& memory) const {
    return {memory.keep<Box>(boxes_), memory.keep<BoxAxis>(axes_), std::ssize(boxes_), tiles_};
  }

 private:
  static std::span<const MwAxis> axes_of(const MwMove& move) { return {move.axes, move.axes + move.axis_count}; }
  const char* source(const MwMove& move) const {
    return pattern_ != nullptr ? pattern_ : static_cast<const char*>(move.from);
  }

  /// `first` and `count` are elements of the run; `unit` is bytes of the destination.
  void add(const MwMove& move, int64_t first, int64_t count, int64_t unit) {
    if (count == 0) return;
    Box box{source(move) + first * from_size_,
            static_cast<char*>(move.to) + first * to_size_,
            1,
            tiles_,
            std::ssize(axes_),
            0,
            static_cast<std::int32_t>(unit)};
    add_axis(box, count * to_size_ / unit, unit * from_size_ / to_size_, unit);
    for (int number = move.axis_count; number-- > 0;) {
      const MwAxis& axis = move.axes[number];
      add_axis(box, axis.count, axis.from_stride * from_size_, axis.to_stride * to_size_);
    }
    tiles_ += kernels::pieces(box.units, kTileUnits);
    boxes_.push_back(box);
  }

  void add_axis(Box& box, std::uint64_t count, int64_t from_stride, int64_t to_stride) {
    if (count == 1) return;
    axes_.push_back({count, ~std::uint64_t{0} / count, from_stride, to_stride});
    box.units *= static_cast<int64_t>(count);
    ++box.axis_count;
  }

  const char* pattern_;
  int64_t from_size_, to_size_;
  std::vector<Box> boxes_;
  std::vector<BoxAxis> axes_;
  int64_t tiles_ = 0;
};

const void* keep_pattern(const MwCopy& copy, Memory& memory) {
  const auto dtype = static_cast<DType>(copy.to_dtype);
  alignas(WidestUnit) std::array<char, kWidest> pattern{};
  cpu::fill_run(pattern.data(), kWidest / size_of(dtype), dtype, copy.fill);
  return memory.keep<char>(pattern);
}

/// A copy engine leaves the multiprocessors to other work, but costs a call for each run.
bool suits_copy_engines(const MwCopy& copy, std::span<const MwMove> moves) {
  constexpr int64_t kWorthACall = 256 << 10;
  const int64_t element = size_of(static_cast<DType>(copy.to_dtype));
  return copy.from_space != copy.to_space && copy.fills == 0 && copy.condition == nullptr &&
         std::all_of(moves.begin(), moves.end(), [&](const MwMove& move) {
           return move.axis_count == 0 && (moves.size() == 1 || move.run * element >= kWorthACall);
         });
}

template <class Body>
Enqueue launch_of(const Body& body, const float* condition) {
  return [=](cudaStream_t stream) { check(launch(body, {stream, condition}), "launching a copy"); };
}

}  // namespace

void copy_bytes(void* to, const void* from, int64_t bytes, cudaStream_t stream) {
  if (to != from && bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "starting a copy");
}

Enqueue prepare_device_copy(const MwCopy& copy, Memory& memory) {
  const std::span moves(copy.moves, copy.moves + copy.move_count);
  const auto to_dtype = static_cast<DType>(copy.to_dtype);
  const DType from_dtype = copy.fills != 0 ? to_dtype : static_cast<DType>(copy.from_dtype);
  const bool combines = copy.combine != MW_NO_REDUCTION;
  const bool scales = copy.multiply != 1 || copy.divide != 1;
  const bool plain = from_dtype == to_dtype && !combines && !scales;
  if (plain && suits_copy_engines(copy, moves)) {
    return [runs = std::vector(moves.begin(), moves.end()), element = size_of(to_dtype)](cudaStream_t stream) {
      for (const MwMove& move : runs) copy_bytes(move.to, move.from, move.run * element, stream);
    };
  }

  TableBuilder builder(copy, copy.fills != 0 ? keep_pattern(copy, memory) : nullptr);
  for (const MwMove& move : moves) plain ? builder.add_bytes(move) : builder.add_elements(move);
  const BoxTable table = builder.finish(memory);
  if (plain) return launch_of(MoveBoxes{table}, copy.condition);
  const auto reduction = static_cast<Reduction>(combines ? copy.combine : MW_SUM);
  return launch_of(ComputeBoxes{table, from_dtype, to_dtype, combines, scales, reduction, copy.multiply, copy.divide},
                   copy.condition);
}

}  // namespace meshwright::cuda
