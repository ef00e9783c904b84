#pragma once

#include "api/job.h"
#include "api/storage.h"
#include "model/frameworks/import.h"

namespace meshwright::api {

struct ImportJobRequest {
  /// A Megatron script, a torchtitan TOML file or recipe, or DeepSpeed's JSON; "-" is standard input.
  std::string file;
  std::string from;
  /// What the script would be started with: its arguments, or a recipe's name; and variables, as NAME=VALUE.
  std::vector<std::string> arguments;
  std::vector<std::string> env;
  Changes changes;
  std::optional<std::string> output;
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("file", self.file);
    f("from", self.from);
    f("arguments", self.arguments);
    f("env", self.env);
    f("", self.changes);
    f("output", self.output);
    f("", self.storage);
  }
};

struct ImportedJob : Imported {
  Rank ranks = 0;

  static void fields(auto& self, auto&& f) {
    f("job", self.job);
    f("ranks", self.ranks);
    f("not_modelled", self.not_modelled);
    f("notes", self.notes);
  }

  /// The notes and what is not modelled, as YAML comments, so that they stay with the job.
  std::string remarks() const;
  /// Applies the user's changes, and checks that the job can be planned.
  Planned settle(const Changes& changes, const Source& source, const Context& context);
};

/// Makes a job of a framework's settings.
ImportedJob import_job(const ImportJobRequest& request, const Context& context = {});

}  // namespace meshwright::api
