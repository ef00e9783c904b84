#include "model/frameworks/shell/paths.h"

#include <algorithm>
#include <filesystem>

#include "model/base/text.h"

namespace meshwright::exchange {

namespace fs = std::filesystem;

std::optional<std::string> output_of(const std::vector<std::vector<std::string>>& commands) {
  std::string folder = ".";
  for (std::vector<std::string> words : commands) {
    const std::string name = words.front();
    std::erase_if(words, [](const std::string& word) {
      return word.starts_with('-') || word.find('>') != std::string::npos || word == "/dev/null";
    });
    if (words.empty()) return std::nullopt;
    words.erase(words.begin());
    const std::string text = join(words, " ");
    if (text.find('$') != std::string::npos) return std::nullopt;
    if (name == "cd") {
      folder = text;
      continue;
    }
    if (commands.size() > 1 && name != "pwd") return std::nullopt;
    if (name == "pwd") return folder;
    if (name == "echo" || name == "realpath" || name == "readlink") return text;
    if (name == "basename") return fs::path(text).filename().string();
    if (name == "dirname") return fs::path(text).has_parent_path() ? fs::path(text).parent_path().string() : ".";
  }
  return std::nullopt;
}

std::optional<std::string> find_beside(const std::string& folder, const std::string& path) {
  constexpr int kMostFoldersUp = 4;
  std::error_code ignored;
  fs::path base = fs::absolute(folder.empty() ? "." : folder, ignored).lexically_normal() / "";
  std::vector<fs::path> candidates = {base / path, path};
  for (int up = 0; up < kMostFoldersUp; ++up) candidates.push_back((base /= "..") / path);
  const auto found =
      std::ranges::find_if(candidates, [&](const fs::path& file) { return fs::is_regular_file(file, ignored); });
  return found == candidates.end() ? std::nullopt : std::optional(found->lexically_normal().string());
}

}  // namespace meshwright::exchange
