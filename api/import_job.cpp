#include "api/import_job.h"

#include <algorithm>

#include "api/output_file.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/job/job.h"

namespace meshwright::api {
namespace {

ScriptInputs inputs_of(const ImportJobRequest& request) {
  ScriptInputs inputs{request.arguments};
  for (const std::string& variable : request.env) {
    const std::size_t equals = variable.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw InputError("--env: expected NAME=VALUE, found '{}'", printable(variable));
    inputs.environment[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  return inputs;
}

}  // namespace

std::string ImportedJob::remarks() const {
  std::string text;
  const auto add = [&](std::string line) {
    std::replace(line.begin(), line.end(), '\n', ' ');
    text += fmt::format("# {}\n", printable(line));
  };
  for (const std::string& note : notes) add(note);
  if (!not_modelled.empty()) add("Not modelled:");
  for (const std::string& setting : not_modelled) add("  " + setting);
  return text;
}

Planned ImportedJob::settle(const Changes& changes, const Source& source, const Context& context) {
  changes.apply_to(job);
  job.locate(std::make_shared<Source>(Source{source.name + ", as a job"}), 0);
  job = with_absolute_paths(job);
  Planned planned = plan_on_cluster(job, false, context.cancel);
  ranks = planned.plan.ranks();
  return planned;
}

ImportedJob import_job(const ImportJobRequest& request, const Context& context) {
  const std::size_t from = option_choice("--from", request.from, {"megatron", "torchtitan", "deepspeed"});
  const Value given = request.changes.alone();
  require_output_file("--output", request.output, request.storage, JobSource{request.file, request.changes}.words());
  const Field gpus = Field(given)["gpus"];
  const std::optional<std::int64_t> count = gpus ? std::optional(gpus.integer(1, limits::kRanks)) : std::nullopt;
  const std::string text = read_text_file(request.file);
  const Source source = source_of_file(request.file);
  const ScriptInputs inputs = inputs_of(request);
  if (from == 2 && !inputs.arguments.empty())
    throw InputError("--from: give one file to import, or - for standard input");
  ImportedJob result{from == 0   ? import_megatron(text, source, count, given["model"], inputs)
                     : from == 1 ? import_torchtitan(text, source, count, given["model"], inputs)
                                 : import_deepspeed(text, source, count, given["model"])};
  result.settle(request.changes, source, context);
  if (request.output) write_job_file(*request.output, result.job, result.remarks());
  return result;
}

}  // namespace meshwright::api
