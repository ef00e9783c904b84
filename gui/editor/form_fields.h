#pragma once

#include <string>
#include <vector>

namespace meshwright::gui {

inline constexpr int kFormColumns = 6;

struct FormField {
  std::string key;  // dotted
  std::string caption;
  int columns = 2;
  /// What the job means without the key.
  std::string fallback;
  /// Offered, but any text may be typed.
  std::vector<std::string> choices;
  std::string help;
  bool is_flag = false;
};

/// The keys that people change most, for a kind of job. The YAML takes the rest.
std::vector<FormField> form_fields(const std::string& kind);

}  // namespace meshwright::gui
