#include <algorithm>

#include "model/plan/kernel_signature.h"

// Back ends compile this file too, so it uses nothing of the model library but headers.
namespace meshwright::kernels {
namespace {

using Parameter = Signature::Parameter;
using Type = Signature::Type;

/// Nothing if the type is one of those that it may be.
std::optional<std::string_view> wanted_instead(Type type, DType given) {
  const auto unless = [](bool fits, std::string_view wanted) { return fits ? std::nullopt : std::optional(wanted); };
  if (type == Type::kFloat32) return unless(given == DType::kFloat32, "float32");
  if (type == Type::kInt32) return unless(given == DType::kInt32, "int32");
  if (type == Type::kInt64) return unless(given == DType::kInt64, "int64");
  return unless(given == DType::kFloat32 || given == DType::kBFloat16 || given == DType::kFloat16,
                "float32, bfloat16 or float16");
}

}  // namespace

std::optional<std::string> find_fault(std::string_view name, const std::vector<Operand>& operands,
                                      std::span<const std::int64_t> integers, std::int64_t reals) {
  if (!is_real(name)) return "it has no real arithmetic";
  const std::optional<Signature> signature = signature_of(name, integers);
  if (!signature || std::ranges::any_of(integers, [](std::int64_t integer) { return integer < 0; }))
    return "too few integers, or a negative one";
  if (!signature->consistent) return "its sizes do not agree";
  const std::size_t all = signature->operands.size(), required = all - signature->optional;
  if (operands.size() < all && operands.size() != required) return "too few operands";
  for (std::size_t i = 0; i < std::min(all, operands.size()); ++i) {
    const Parameter& wanted = signature->operands[i];
    const auto which = [&] { return "operand " + std::to_string(i) + " (" + std::string(wanted.name) + ")"; };
    if (const auto type = wanted_instead(wanted.type, operands[i].dtype))
      return which() + " is not " + std::string(*type);
    if (wanted.elements * static_cast<double>(size_of(operands[i].dtype)) > static_cast<double>(operands[i].bytes))
      return which() + " is too small";
  }
  if (reals < signature->reals) return "too few reals";
  return std::nullopt;
}

}  // namespace meshwright::kernels
