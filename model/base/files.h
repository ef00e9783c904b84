#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/base/limits.h"

namespace meshwright {

/// The file's bytes; "-" is standard input. Throws InputError if it is unreadable or longer than the limit.
std::string read_file(const std::string& path, std::int64_t limit = limits::kTextFileBytes);
/// As read_file, then decode_text.
std::string read_text_file(const std::string& path, std::int64_t limit = limits::kTextFileBytes);

/// Replaces the file whole or not at all. Throws InputError if it cannot be made and RunError if writing fails.
void write_file(const std::string& path, std::string_view bytes);

/// This program's folder below the XDG data folder. It may not exist yet.
std::string user_data_folder();

}  // namespace meshwright
