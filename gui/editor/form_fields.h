#pragma once

#include <string>
#include <vector>

#include "model/base/value.h"

namespace meshwright::gui {

inline constexpr int kFormColumns = 6;

/// What decides which keys apply.
struct FormContext {
  const Value& job;
  bool has_experts = false;
  /// The user has asked for the keys that few jobs set.
  bool wants_more = false;
};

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
  /// Null for a field that always shows. One whose key the job sets shows too.
  bool (*applies)(const FormContext&) = nullptr;
};

/// The keys that people change most, for a kind of job. The YAML takes the rest.
std::vector<FormField> form_fields(const std::string& kind);

}  // namespace meshwright::gui
