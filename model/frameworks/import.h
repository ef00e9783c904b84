#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/value.h"

/// Makes a job of what someone runs today. Nothing in the text is ever run.
namespace meshwright {

struct Imported {
  Value job;
  /// Flags or keys, with their values, that the job has no place for.
  std::vector<std::string> not_modelled;
  /// What was assumed, or only comes near.
  std::vector<std::string> notes;
};

/// What the user would start a script with.
struct ScriptInputs {
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;
};

/// Each throws InputError with the line. `gpus` is the user's word, and goes before the text's. So is `model`, which
/// replaces the text's if it is a whole model.
/// A command line or a shell script, with its variables and arrays.
Imported import_megatron(std::string_view text, const Source& source, std::optional<std::int64_t> gpus,
                         const Value& model = {}, const ScriptInputs& inputs = {});
/// A TOML file, or a Python file of recipes, of which the first argument names one.
Imported import_torchtitan(std::string_view text, const Source& source, std::optional<std::int64_t> gpus,
                           const Value& model = {}, const ScriptInputs& inputs = {});
/// A JSON configuration, which names no model.
Imported import_deepspeed(std::string_view text, const Source& source, std::optional<std::int64_t> gpus,
                          const Value& model);

}  // namespace meshwright
