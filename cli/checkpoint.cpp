#include "cli/report/checkpoint.h"

#include <algorithm>

#include "cli/command.h"
#include "cli/terminal.h"
#include "exec/launch/process.h"
#include "model/base/stopwatch.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/checkpoint/folder.h"
#include "model/job/job.h"
#include "model/weights/convert.h"

namespace meshwright::cli {
namespace {

Outcome inspect(const Arguments& arguments) {
  if (arguments.words.size() != 2) throw InputError("checkpoint inspect: give one file or folder");
  if (arguments.has("--to") || arguments.has("--overwrite"))
    throw InputError("--to and --overwrite go with checkpoint convert");
  LocalFolder folder(arguments.words[1]);
  const Checkpoint checkpoint = survey_checkpoint(folder);
  if (checkpoint.format == CheckpointFormat::kSafetensors && !checkpoint.files.front().fault.empty()) {
    throw InputError("{}: {}", checkpoint.path, checkpoint.files.front().fault);
  }
  return inspection_of(checkpoint, arguments.has("--all"));
}

Outcome convert(const Arguments& arguments) {
  const std::vector<std::string>& words = arguments.words;
  if (words.size() < 3) throw InputError("checkpoint convert: give a source and a destination");
  Value keys = Value::map();
  std::for_each(words.begin() + 3, words.end(), [&](const std::string& word) { apply_override(keys, word); });
  ConvertRequest request{.source = words[1], .destination = words[2], .overwrite = arguments.has("--overwrite")};
  if (arguments.has("--to"))
    request.format = static_cast<CheckpointFormat>(arguments["--to"].choice(checkpoint_format_names()));
  Progress progress;
  const Interrupts interrupts;
  request.progress = [&](std::int64_t done, std::int64_t total) {
    if (const auto cause = Interrupts::cause()) throw RunError("{}; {} is as it was", *cause, request.destination);
    progress.show(fmt::format("converting: {} of {}", format_bytes(done), format_bytes(total)));
  };
  const Stopwatch stopwatch;
  const Conversion done = convert_checkpoint(request, Field(keys));
  const double seconds = stopwatch.seconds();

  Outcome outcome{Value::map({{"path", request.destination},
                              {"from", name_of(done.from)},
                              {"to", name_of(done.to)},
                              {"tensors", done.tensors},
                              {"files", done.files},
                              {"bytes", done.bytes},
                              {"bytes_read", done.bytes_read},
                              {"left_out", Value::list(done.left_out)},
                              {"missing", Value::list(done.missing)},
                              {"unused", Value::list(done.unused)},
                              {"wall_s", seconds}})};
  outcome.text = fmt::format("Wrote {} ({} to {}): {}, {} in {}, in {}\n", bold(printable(request.destination)),
                             name_of(done.from), name_of(done.to), format_count(done.tensors, "tensor"),
                             format_bytes(done.bytes), format_count(done.files, "data file"), format_seconds(seconds));
  outcome.text += names_line(fmt::format("Left out, since {} cannot hold them", name_of(done.to)), done.left_out);
  outcome.text += names_line("Not in the source", done.missing) + unused_line(done.unused);
  return outcome;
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
    .options = {{"--to", "convert: safetensors, hf, dcp or paddle", Option::Takes::kOne, "FORMAT"},
                {"--overwrite", "convert: replace DST if it exists"},
                {"--all", "inspect: give each tensor a line, not each kind of layer"}},
    .examples = {"meshwright checkpoint inspect step-1000",
                 "meshwright checkpoint convert step-1000 model --to hf dtype=bfloat16 'rename={\"model.*\": \"*\"}'",
                 "meshwright checkpoint convert step-1000 on-24 --to dcp dst.like=saved dst.mesh=24"},
    .run = run,
});

}  // namespace
}  // namespace meshwright::cli
