#pragma once

#include <string>

namespace meshwright::cli {

/// Throws InputError if write_file could not make it, so that long work does not end in that.
void require_writable_file(const std::string& path);

}  // namespace meshwright::cli
