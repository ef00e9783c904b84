#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/checkpoint/checkpoint.h"
#include "model/checkpoint/formats/pickle.h"

/// Each of these gives the opcodes that leave one value on a pickle's stack, so they nest as the values do.
namespace meshwright::pickled {

std::string op(PickleOp code);
std::string none();
std::string flag(bool value);
std::string integer(std::int64_t value);
std::string text(std::string_view value);
std::string global(std::string_view module, std::string_view name);

/// These take their items, or their keys and values in turn, laid end to end.
std::string tuple(const std::string& items);
std::string list(const std::string& items);
std::string dict(const std::string& entries);

std::string integers(const Shape& values);
/// (name,) if the path is empty.
std::string nested_path(const NestedPath& path, std::string_view name);
std::string call(const std::string& callee, const std::string& arguments);
/// An instance of a class, made without calling it, and then given its state.
std::string instance(const std::string& type, const std::string& state);
std::string fields(std::initializer_list<std::pair<std::string_view, std::string>> named);

/// A whole pickle of one value.
std::string document(int protocol, const std::string& value);

}  // namespace meshwright::pickled
