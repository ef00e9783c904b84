#pragma once

#include <string>

#include "cli/command.h"

namespace meshwright::cli {

/// Throws InputError if write_file could not make it, so that long work does not end in that.
void require_writable_file(const std::string& path);
/// The same for the file that the option names, if it is given. That must not be the job file or the run database.
void require_output_file(const Arguments& arguments, std::string_view option);

}  // namespace meshwright::cli
