#include "model/base/bundled.h"

#include "model/base/document.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

std::optional<std::string_view> name_in(std::string_view folder, std::string_view path) {
  const auto slash = path.rfind('/');
  if (slash == std::string_view::npos || path.substr(0, slash) != folder) return std::nullopt;
  return path.substr(slash + 1, path.rfind('.') - slash - 1);
}

}  // namespace

std::vector<std::string> bundled_names(std::string_view folder) {
  std::vector<std::string> names;
  for (const BundledFile& file : bundled_files()) {
    if (const auto name = name_in(folder, file.path)) names.emplace_back(*name);
  }
  return names;
}

std::optional<std::string_view> bundled_text(std::string_view folder, std::string_view name) {
  for (const BundledFile& file : bundled_files()) {
    const auto found = name_in(folder, file.path);
    if (found && same_name(*found, name)) return file.text;
  }
  return std::nullopt;
}

std::optional<Value> bundled_document(std::string_view folder, std::string_view name) {
  const auto text = bundled_text(folder, name);
  if (!text) return std::nullopt;
  return parse_document(*text, {.name = "preset " + std::string(name)});
}

}  // namespace meshwright
