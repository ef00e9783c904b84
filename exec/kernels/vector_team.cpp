#include "exec/kernels/vector_team.h"

#include <array>
#include <memory>

// One copy of a function for each instruction set, chosen when the library loads. The thread sanitizer would add calls
// to that choice, which cannot be made so early.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define MESHWRIGHT_VECTORISED __attribute__((flatten, target_clones("avx512f", "avx2", "default")))
#else
#define MESHWRIGHT_VECTORISED __attribute__((flatten))
#endif

namespace meshwright::kernels {
namespace {

template <class From, class To>
void convert_all(const From* from, To* to, int count) {
#pragma omp simd
  for (int i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
}

/// Elements as floats: the memory itself if it is float32, and else a copy, which is stored back when the view ends.
class View {
 public:
  View(Array array, int count, bool loads, bool stores)
      : array_(array), count_(count), stores_(stores), floats_(static_cast<float*>(array.data)) {
    if (array.dtype == DType::kFloat32) return;
    if (count > std::ssize(short_copy_)) long_copy_ = std::make_unique_for_overwrite<float[]>(count);
    floats_ = long_copy_ ? long_copy_.get() : short_copy_.data();
    if (loads) load_floats(array, floats_, count);
  }
  View(const View&) = delete;
  View& operator=(const View&) = delete;
  ~View() {
    if (stores_ && array_.dtype != DType::kFloat32) store_floats(floats_, array_, count_);
  }

  float* data() const { return floats_; }
  float operator[](int index) const { return floats_[index]; }
  void set(int index, float value) const { floats_[index] = value; }

 private:
  Array array_;
  int count_;
  bool stores_;
  float* floats_;
  std::unique_ptr<float[]> long_copy_;
  std::array<float, 256> short_copy_;
};

template <class Function, class... Floats>
void each_of(int count, Function function, Floats*... arrays) {
#pragma omp simd
  for (int i = 0; i < count; ++i) function(i, arrays[i]...);
}

template <class Function, class... Floats>
float sum_of(int count, Function function, Floats*... arrays) {
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (int i = 0; i < count; ++i) total += function(i, arrays[i]...);
  return total;
}

template <class Function, class... Floats>
float max_of(int count, Function function, Floats*... arrays) {
  float most = -INFINITY;
#pragma omp simd reduction(max : most)
  for (int i = 0; i < count; ++i) {
    const float value = function(i, arrays[i]...);
    most = value > most ? value : most;
  }
  return most;
}

template <class Operand>
View view_of(const Operand& operand, int count) {
  return {operand.at, count, Operand::kLoads, Operand::kStores};
}

struct VectorTeam {
  static View read(Array array, int count) { return {array, count, true, false}; }
  static View write(Array array, int count) { return {array, count, false, true}; }
  static View update(Array array, int count, bool keep) { return {array, count, keep, true}; }

  template <class Function, class... Operands>
  static void each(int count, Function function, Operands... operands) {
    each_of(count, function, view_of(operands, count).data()...);
  }

  template <class Function, class... Operands>
  static float sum(int count, Function function, Operands... operands) {
    return sum_of(count, function, view_of(operands, count).data()...);
  }

  template <class Function, class... Operands>
  static float max(int count, Function function, Operands... operands) {
    return max_of(count, function, view_of(operands, count).data()...);
  }

  template <class Function>
  void side_by_side(int rows, int /*width*/, Function function) const {
    for (int row = 0; row < rows; ++row) function(*this, row);
  }

  /// e^x = 2^n e^r with |r| <= ln(2) / 2, and e^r by its series. Unlike the C library's, it vectorises. Results that
  /// are close to subnormal give 0, as those would slow every product that they enter.
  static float exp(float x) {
    constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
    constexpr float kLn2High = 0x1.62e4p-1F;
    constexpr float kLn2Low = 0x1.7f7d1cp-20F;
    const float shifted = x * 0x1.715476p0F + kRounder;
    const float n = shifted - kRounder;
    const float r = x - n * kLn2High - n * kLn2Low;
    const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
    const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
    const float result = series * same_bits<float>((same_bits<std::uint32_t>(shifted) + 127) << 23);
    const float small = x < -70 ? 0 : result;
    return x > 88 ? INFINITY : small;
  }
};

template <class Task>
MESHWRIGHT_VECTORISED void run_range(const Task task, std::int64_t begin, std::int64_t end) {
  VectorTeam team;
  for (std::int64_t index = begin; index < end; ++index) task(team, index);
}

}  // namespace

MESHWRIGHT_VECTORISED void load_floats(Array from, float* to, int count) {
  if (from.dtype == DType::kBFloat16) return convert_all(static_cast<const BFloat16*>(from.data), to, count);
  convert_all(static_cast<const Float16*>(from.data), to, count);
}

MESHWRIGHT_VECTORISED void store_floats(const float* from, Array to, int count) {
  if (to.dtype == DType::kBFloat16) return convert_all(from, static_cast<BFloat16*>(to.data), count);
  convert_all(from, static_cast<Float16*>(to.data), count);
}

void run_tasks(const Body& body, std::int64_t begin, std::int64_t end) {
  std::visit([&](const auto& task) { run_range(task, begin, end); }, body);
}

}  // namespace meshwright::kernels
