#include "exec/cpu/elements.h"

#include <algorithm>

#include "model/mesh/numeric.h"

namespace meshwright::cpu {
namespace {

template <class From, class To>
void cast(void* to, const void* from, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) static_cast<To*>(to)[i] = convert<To>(static_cast<const From*>(from)[i]);
}

template <class T, Reduction kReduction>
void combine_all(void* to, const void* left, const void* right, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    static_cast<T*>(to)[i] = combine(kReduction, static_cast<const T*>(left)[i], static_cast<const T*>(right)[i]);
  }
}

template <class T>
void scale_all(void* data, std::int64_t count, double multiply, double divide) {
  T* values = static_cast<T*>(data);
  for (std::int64_t i = 0; i < count; ++i) values[i] = scale(values[i], multiply, divide);
}

}  // namespace

CastRun cast_run(DType from, DType to) {
  return visit_dtype(
      from, [to]<class From>(From) { return visit_dtype(to, []<class To>(To) -> CastRun { return cast<From, To>; }); });
}

CombineRun combine_run(DType dtype, Reduction reduction) {
  return visit_dtype(dtype, [reduction]<class T>(T) -> CombineRun {
    switch (reduction) {
      case Reduction::kMax:
        return combine_all<T, Reduction::kMax>;
      case Reduction::kMin:
        return combine_all<T, Reduction::kMin>;
      case Reduction::kProd:
        return combine_all<T, Reduction::kProd>;
      default:
        return combine_all<T, Reduction::kSum>;
    }
  });
}

ScaleRun scale_run(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) -> ScaleRun { return scale_all<T>; });
}

void fill_run(void* to, std::int64_t count, DType dtype, double value) {
  visit_dtype(dtype, [=]<class T>(T) { std::fill_n(static_cast<T*>(to), count, fill_element<T>(value)); });
}

}  // namespace meshwright::cpu
