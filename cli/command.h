#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/base/field.h"
#include "model/base/value.h"

namespace meshwright::cli {

struct Option {
  enum class Takes : std::uint8_t { kNothing, kOne, kMany };

  std::string names;  // "--iters", or "-o,--output"; the last is the one to look up
  std::string help;
  Takes takes = Takes::kNothing;
  std::string value_name;
};

/// What the user typed after the command.
class Arguments {
 public:
  std::vector<std::string> words;
  Value options = Value::map();

  bool has(std::string_view option) const { return options.contains(option); }
  /// Absent if not given. Its errors name the option.
  Field operator[](std::string_view option) const { return Field(options[option], std::string(option)); }
};

/// A command's answer in both forms: `json` goes out under --json, and `text` otherwise.
struct Outcome {
  Value json = Value::map();
  std::string text;
  int status = 0;
};

struct Command {
  std::string name;
  int position = 0;  // in --help
  std::string summary;
  std::string words;  // "[JOB] [key=value ...]"; empty if it takes none
  std::vector<Option> options;
  std::vector<std::string> examples;
  Outcome (*run)(const Arguments&) = nullptr;
};

/// Each command's file holds one of these at namespace scope. Every command gets --json, --db, --no-store and --label.
struct Registration {
  explicit Registration(Command command);
};

const std::vector<Command>& commands();

}  // namespace meshwright::cli
