#pragma once

#include <cstddef>
#include <cstdint>

#include "model/plan/plan.h"

namespace meshwright {

/// The values of a tensor that no file holds. Each depends on the tensor's name and the element's global index alone,
/// so any rank can tell any element without asking another.
class MadeUpValues {
 public:
  static constexpr std::int32_t kAllTerms = -1;

  /// `input` gives the type and the partial terms. Patterns keep to whole numbers below 2^exact_bits.
  MadeUpValues(const Tensor& tensor, const Binding& input, int exact_bits);

  /// One partial term, or with kAllTerms what they reduce to, for a run of row-major indices.
  void generate(Interval run, std::int32_t term, double* to) const;

  /// Whole numbers up to 2 to this power are exact in the type.
  static int exact_bits(DType dtype);

 private:
  double plain(std::uint64_t random) const;
  double share(std::uint64_t random, std::int32_t slot) const;
  double pattern(std::uint64_t random, std::int32_t term) const;

  const Tensor& tensor_;
  const Binding& input_;
  std::uint64_t seed_;
  int bits_;
  std::int32_t slots_;  // how many terms of an element differ from the reduction's identity
  double identity_;
};

/// One step of a reduction on plain numbers; kAvg sums. `logical` is for bool.
double reduce_pair(Reduction reduction, bool logical, double left, double right);

}  // namespace meshwright
