#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// The keys that people change most in a kind of job, for an editor to lay out. The YAML takes the rest.
namespace meshwright {

/// Fields fill rows of this many columns.
inline constexpr int kFormColumns = 6;

struct FormField {
  /// A field whose key the job sets shows whatever its use.
  enum class Use : std::uint8_t {
    kUsual,
    kRare,  // shown on request
    kIdle,  // it would change nothing in this job
  };

  std::string key;  // dotted
  std::string caption;
  int columns = 2;
  /// What the job means without the key.
  std::string fallback;
  /// Offered, but any text may be typed.
  std::vector<std::string> choices;
  std::string help;
  bool is_flag = false;
  Use use = Use::kUsual;
  /// The heading that it comes under when the rare fields show too.
  std::string section;
};

/// Every job of one form has the same keys in the same order. Only their uses differ.
using Form = std::vector<FormField>;

/// Fields and choices that several kinds share.
FormField cluster_field(int columns);
FormField flag_field(std::string key, std::string caption, std::string help);
FormField scratch_field(std::string fallback);
std::vector<std::string> usual_degrees();
std::vector<std::string> usual_types();

/// Adds fields under the section of the last one, unless another is named.
void add_fields(Form& form, FormField::Use use, Form fields, const std::string& section = "");

}  // namespace meshwright
