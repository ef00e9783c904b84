#pragma once

#include "api/job.h"
#include "api/storage.h"
#include "model/frameworks/import.h"

namespace meshwright::api {

struct ImportJobRequest {
  /// A megatron command line or a torchtitan configuration; "-" is standard input.
  std::string file;
  std::string from;
  Changes changes;
  std::optional<std::string> output;
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("file", self.file);
    f("from", self.from);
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
};

/// Makes a job of a framework's settings.
ImportedJob import_job(const ImportJobRequest& request, const Context& context = {});

}  // namespace meshwright::api
