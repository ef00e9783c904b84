#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/value.h"

namespace meshwright {

/// A YAML or JSON file of data/, compiled into the library.
struct BundledFile {
  std::string_view path;  // below data/, such as clusters/dgx-h100.yaml
  std::string_view text;
};

std::span<const BundledFile> bundled_files();

/// The names, without extension, of the files directly in a folder of data/.
std::vector<std::string> bundled_names(std::string_view folder);
std::optional<std::string_view> bundled_text(std::string_view folder, std::string_view name);
std::optional<Value> bundled_document(std::string_view folder, std::string_view name);

}  // namespace meshwright
