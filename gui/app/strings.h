#pragma once

#include <QString>
#include <string_view>

namespace meshwright::gui {

inline QString qt(std::string_view text) { return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size())); }

/// For tooltips, which would otherwise take a user's text for HTML.
inline QString as_tooltip(std::string_view text) {
  constexpr std::size_t kLongestUnwrapped = 240;
  if (text.empty()) return {};
  const QString spacing = text.size() > kLongestUnwrapped ? "pre-wrap" : "pre";
  return "<p style='white-space:" + spacing + "'>" + qt(text).toHtmlEscaped() + "</p>";
}

}  // namespace meshwright::gui
