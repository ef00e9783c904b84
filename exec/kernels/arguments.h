#pragma once

#include <array>
#include <climits>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "exec/kernels/catalogue.h"
#include "exec/kernels/device.h"
#include "model/plan/kernel_signature.h"

namespace meshwright::kernels {

/// A kernel's arguments, which have been checked against its signature so that no body reaches outside its operands.
class Arguments {
 public:
  explicit Arguments(const MwKernel& kernel) : kernel_(kernel) {
    std::vector<Operand> operands;
    for (const MwOperand& given : std::span(kernel.operands, kernel.operand_count))
      operands.push_back({.bytes = given.bytes, .dtype = static_cast<DType>(given.dtype)});
    const std::span integers(kernel.integers, kernel.integer_count);
    if (const auto fault = find_fault(kernel.name, operands, integers, kernel.real_count)) require(false, *fault);
  }

  void require(bool holds, const std::string& otherwise) const {
    if (!holds) throw std::invalid_argument(std::string("kernel ") + kernel_.name + ": " + otherwise);
  }

  std::int64_t count(int index) const { return kernel_.integers[index]; }

  template <int kCount>
  std::array<int, kCount> sizes() const {
    std::array<int, kCount> values{};
    for (int i = 0; i < kCount; ++i) {
      require(count(i) <= INT_MAX, "a size is over 2^31 - 1");
      values[i] = static_cast<int>(count(i));
    }
    return values;
  }

  double exact(int index) const { return kernel_.reals[index]; }
  float real(int index) const { return static_cast<float>(exact(index)); }

  bool has_integer(int index) const { return index < kernel_.integer_count; }
  bool has(int index) const { return index < kernel_.operand_count; }
  bool updates(int index) const { return kernel_.operands[index].updates != 0; }

  /// These are null for an optional operand that was left out.
  Array array(int index) const {
    return has(index) ? Array{data(index), static_cast<DType>(kernel_.operands[index].dtype)} : Array{};
  }
  float* floats(int index) const { return static_cast<float*>(data(index)); }
  std::int32_t* ints(int index) const { return static_cast<std::int32_t*>(data(index)); }

  Tokens tokens(int index, int seq, int first, int count) const {
    return {static_cast<const std::int64_t*>(data(index)), seq, first, count};
  }

 private:
  void* data(int index) const { return has(index) ? kernel_.operands[index].data : nullptr; }

  const MwKernel& kernel_;
};

inline Launch launch_of(const Body& body, std::int64_t tasks, std::int64_t task_size) {
  return [=](Device& device) { device.run(body, tasks, task_size); };
}

}  // namespace meshwright::kernels
