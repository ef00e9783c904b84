#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "model/base/limits.h"

namespace meshwright {

/// The file's bytes; "-" is standard input. Throws InputError if it is unreadable or longer than the limit.
std::string read_file(const std::string& path, std::int64_t limit = limits::kTextFileBytes);
/// The same, with a limit that depends on how the file starts.
std::string read_file(const std::string& path, const std::function<std::int64_t(std::string_view)>& limit_for);
/// As read_file, then decode_text.
std::string read_text_file(const std::string& path, std::int64_t limit = limits::kTextFileBytes);

/// Replaces the file whole or not at all. Throws InputError if it cannot be made and RunError if writing fails.
void write_file(const std::string& path, std::string_view bytes);

/// This program's folder below the XDG data folder. It may not exist yet.
std::string user_data_folder();

}  // namespace meshwright
