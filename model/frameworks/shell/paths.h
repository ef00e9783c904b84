#pragma once

#include <optional>
#include <string>
#include <vector>

namespace meshwright::exchange {

/// What a command would print, for those with which scripts find their own folder: dirname, basename, realpath,
/// readlink, echo, pwd, and `cd FOLDER && pwd`. Nothing for any other.
std::optional<std::string> output_of(const std::vector<std::vector<std::string>>& commands);

/// The regular file that a script in `folder` means. Scripts are started from their own folder, from one above it, or
/// from where the user is.
std::optional<std::string> find_beside(const std::string& folder, const std::string& path);

}  // namespace meshwright::exchange
