#include "report/checkpoint.h"

#include "cli/request.h"

namespace meshwright::cli {
namespace {

Outcome inspect(const Arguments& arguments) {
  if (arguments.words.size() != 2) throw InputError("checkpoint inspect: give one file or folder");
  if (arguments.has("--to") || arguments.has("--overwrite"))
    throw InputError("--to and --overwrite go with checkpoint convert");
  const api::Inspection found = api::inspect({arguments.words[1]});
  return {to_value(found), report::inspection_report(found, arguments.has("--all")), found.faults.empty() ? 0 : 1};
}

Outcome convert(const Arguments& arguments) {
  const std::vector<std::string>& words = arguments.words;
  if (words.size() < 3) throw InputError("checkpoint convert: give a source and a destination");
  auto request = request_from_options<api::ConversionRequest>(arguments);
  request.source = words[1];
  request.destination = words[2];
  request.changes.overrides = {words.begin() + 3, words.end()};
  Progress line;
  const api::ConversionResult done = api::convert(request, terminal_context(line));
  return {to_value(done), report::conversion_report(done)};
}

Outcome run(const Arguments& arguments) {
  const std::vector<std::string> actions = {"inspect", "convert"};
  if (arguments.words.empty()) throw InputError("checkpoint: give inspect PATH, or convert SRC DST");
  const Value action = arguments.words[0];
  return Field(action, "checkpoint").choice(actions) == 0 ? inspect(arguments) : convert(arguments);
}

const Registration kRegistration({
    .name = "checkpoint",
    .position = 110,
    .summary = "Inspect a checkpoint, or convert it to another format or layout",
    .words = "inspect PATH | convert SRC DST [key=value ...]",
    .options = {{"--to", "convert: safetensors, hf, dcp, paddle or megatron", Option::Takes::kOne, "FORMAT"},
                {"--overwrite", "convert: replace DST if it exists"},
                {"--all", "inspect: give each tensor a line, not each kind of layer"}},
    .examples = {"meshwright checkpoint inspect step-1000",
                 "meshwright checkpoint convert step-1000 model --to hf dtype=bfloat16 'rename={\"model.*\": \"*\"}'",
                 "meshwright checkpoint convert iter_0001000 model --to hf model=config.json",
                 "meshwright checkpoint convert step-1000 on-24 --to dcp dst.like=saved dst.mesh=24"},
    .run = run,
});

}  // namespace
}  // namespace meshwright::cli
