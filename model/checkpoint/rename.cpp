#include "model/checkpoint/rename.h"

#include <optional>

namespace meshwright {
namespace {

std::vector<std::string> between_stars(const std::string& text) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == '*') {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

/// What each star matches: as little as it can, but for the last.
std::optional<std::vector<std::string_view>> capture(const std::vector<std::string>& parts, std::string_view name) {
  if (!name.starts_with(parts.front())) return std::nullopt;
  name.remove_prefix(parts.front().size());
  std::vector<std::string_view> captured;
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const std::size_t found = i + 1 == parts.size() ? name.rfind(parts[i]) : name.find(parts[i]);
    if (found == std::string_view::npos) return std::nullopt;
    captured.push_back(name.substr(0, found));
    name.remove_prefix(found + parts[i].size());
  }
  return name.empty() ? std::optional(captured) : std::nullopt;
}

}  // namespace

Renamer::Renamer(const Field& rules) {
  if (!rules) return;
  for (const Field& rule : rules.entries()) {
    const auto& [from, to] =
        rules_.emplace_back(between_stars(rules.value().keys()[rules_.size()]), between_stars(rule.text()));
    if (to.size() > from.size()) rule.fail("the new name has more * than its pattern");
    if (rule.text().empty()) rule.fail("the new name is empty");
  }
}

std::string Renamer::operator()(const std::string& name) const {
  for (const auto& [from, to] : rules_) {
    const auto captured = capture(from, name);
    if (!captured) continue;
    std::string renamed = to.front();
    for (std::size_t i = 1; i < to.size(); ++i) renamed.append((*captured)[i - 1]).append(to[i]);
    return renamed;
  }
  return name;
}

}  // namespace meshwright
