#include "model/checkpoint/formats/pickle_writer.h"

#include "model/checkpoint/formats/common.h"

namespace meshwright::pickled {
namespace {

template <typename Number>
std::string op_with(PickleOp code, std::int64_t operand) {
  std::string bytes = op(code);
  append_number<Number>(bytes, static_cast<Number>(operand));
  return bytes;
}

}  // namespace

std::string op(PickleOp code) { return {static_cast<char>(code)}; }

std::string none() { return op(PickleOp::kNone); }

std::string flag(bool value) { return op(value ? PickleOp::kNewTrue : PickleOp::kNewFalse); }

std::string integer(std::int64_t value) {
  if (value >= 0 && value <= UINT8_MAX) return op_with<std::uint8_t>(PickleOp::kBinInt1, value);
  if (value >= INT32_MIN && value <= INT32_MAX) return op_with<std::int32_t>(PickleOp::kBinInt, value);
  std::string bytes = op_with<std::uint8_t>(PickleOp::kLong1, 8);
  append_number<std::int64_t>(bytes, value);
  return bytes;
}

std::string text(std::string_view value) {
  return op_with<std::uint32_t>(PickleOp::kBinUnicode, std::ssize(value)).append(value);
}

std::string global(std::string_view module, std::string_view name) {
  return fmt::format("{}{}\n{}\n", op(PickleOp::kGlobal), module, name);
}

std::string tuple(const std::string& items) {
  return items.empty() ? op(PickleOp::kEmptyTuple) : op(PickleOp::kMark) + items + op(PickleOp::kTuple);
}

std::string list(const std::string& items) {
  return op(PickleOp::kEmptyList) + op(PickleOp::kMark) + items + op(PickleOp::kAppends);
}

std::string dict(const std::string& entries) {
  return op(PickleOp::kEmptyDict) + op(PickleOp::kMark) + entries + op(PickleOp::kSetItems);
}

std::string integers(const Shape& values) {
  std::string items;
  for (const std::int64_t value : values) items += integer(value);
  return tuple(items);
}

std::string nested_path(const NestedPath& path, std::string_view name) {
  std::string items;
  for (const auto& step : path) {
    const auto* key = std::get_if<std::string>(&step);
    items += key != nullptr ? text(*key) : integer(std::get<std::int64_t>(step));
  }
  return tuple(path.empty() ? text(name) : items);
}

std::string call(const std::string& callee, const std::string& arguments) {
  return callee + tuple(arguments) + op(PickleOp::kReduce);
}

std::string instance(const std::string& type, const std::string& state) {
  return type + tuple("") + op(PickleOp::kNewObj) + state + op(PickleOp::kBuild);
}

std::string fields(std::initializer_list<std::pair<std::string_view, std::string>> named) {
  std::string entries;
  for (const auto& [name, value] : named) entries += text(name) + value;
  return dict(entries);
}

std::string document(int protocol, const std::string& value) {
  return op_with<std::uint8_t>(PickleOp::kProto, protocol) + value + op(PickleOp::kStop);
}

}  // namespace meshwright::pickled
