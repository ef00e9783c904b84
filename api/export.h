#pragma once

#include "api/job.h"
#include "api/storage.h"
#include "model/frameworks/export.h"

namespace meshwright::api {

struct ExportRequest {
  JobSource job;
  /// One of export_targets(); by default that of the job's framework.
  std::optional<std::string> to;
  std::optional<std::string> output;
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("job", self.job);
    f("to", self.to);
    f("output", self.output);
    f("", self.storage);
  }
};

struct ExportResult : Exported {
  static void fields(auto& self, auto&& f) {
    f("target", self.target);
    f("version", self.version);
    f("text", self.text);
    f("notes", self.notes);
  }
};

/// The target that the plan is exported to unless the user names one.
std::string usual_target(const Plan& plan);

/// Writes a layout as a framework takes it.
ExportResult export_job(const ExportRequest& request, const Context& context = {});

}  // namespace meshwright::api
