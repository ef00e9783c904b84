#pragma once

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

/// Each throws InputError with the line. `gpus` is the user's word, and goes before the text's.
/// A command line or a shell script, with its variables and arrays.
Imported import_megatron(std::string_view text, const Source& source, std::optional<std::int64_t> gpus);
/// A TOML file. `model` is the user's too, and replaces the file's if it is a whole model.
Imported import_torchtitan(std::string_view text, const Source& source, std::optional<std::int64_t> gpus,
                           const Value& model = {});

}  // namespace meshwright
