#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/plan/kernel_work.h"

/// The one description of each kernel of kernels.h. Planners take its work from here, the cost model times that work,
/// and back ends check what they are given against it.
namespace meshwright::kernels {

/// What a kernel takes and does, for given integers.
struct Signature {
  enum class Type : std::uint8_t { kReal, kFloat32, kInt32, kInt64 };  // kReal: float32, bfloat16 or float16

  struct Parameter {
    std::string_view name;
    Type type = Type::kReal;
    double elements = 0;
  };

  std::vector<Parameter> operands;
  std::int64_t reals = 0;
  /// How many of the last operands may be left out, all together.
  std::int64_t optional = 0;
  /// Its arithmetic. Types and bytes follow from the operands.
  Work work;
  /// False if the integers contradict each other.
  bool consistent = true;
};

/// A plan with any other kernel runs only with --compute timed.
bool is_real(std::string_view name);
std::vector<std::string_view> real_names();
/// It stands for time or memory, and computes nothing.
bool is_placeholder(std::string_view name);

/// Nothing for an unknown kernel, and for too few integers.
std::optional<Signature> signature_of(std::string_view name, std::span<const std::int64_t> integers);

/// The described arithmetic, if any, with that traffic.
Work work_of(std::string_view name, const std::vector<Operand>& operands, std::span<const std::int64_t> integers,
             DType arithmetic);

/// Why the kernel cannot run on these, or nothing. Addresses are not looked at.
std::optional<std::string> find_fault(std::string_view name, const std::vector<Operand>& operands,
                                      std::span<const std::int64_t> integers, std::int64_t reals);

}  // namespace meshwright::kernels
