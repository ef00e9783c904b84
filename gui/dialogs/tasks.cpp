#include "gui/dialogs/tasks.h"

#include "api/calibrate.h"
#include "api/export.h"
#include "model/base/text.h"
#include "report/calibration.h"
#include "report/checkpoint.h"
#include "report/sim.h"
#include "report/style.h"

namespace meshwright::gui {
namespace {

using enum Task::Input::Type;
using Given = Task::Given;
using Answer = Task::Answer;

}  // namespace

Task report_task(const SharedAnalysis& analysis) {
  return {.title = "The prediction in full", .work = [analysis](const Given&, const api::Context& context) {
            api::SimResult result = analysis->simulated;
            if (auto* training = result.prediction.figures.get_if<TrainingPrediction>(); training && !training->fits)
              training->remedy = api::find_remedy(result, context);
            return Answer{
                report::joined_paragraphs({join(analysis->warnings, "\n"), report::simulation_report(result, true)})};
          }};
}

Task export_task(const SharedAnalysis& analysis) {
  return {.title = "Export the layout",
          .inputs = {{"Framework", kChoice, api::usual_target(analysis->plan()), "", export_targets()}},
          .work = [job = analysis->job](const Given& given, const api::Context& context) {
            const api::ExportResult done =
                api::export_job({.job = source_of(job), .to = given.needed("Framework")}, context);
            return Answer{done.text, fmt::format("For {}.\n{}", done.version, join(done.notes, "\n")), done.file_name};
          }};
}

Task import_task(const std::string& file, const std::string& from) {
  return {.title = "Import a framework's settings",
          .inputs = {{"File", kPath, file, "A Megatron script, a torchtitan TOML file or recipe, or DeepSpeed's JSON"},
                     {"Framework", kChoice, from, "", {"megatron", "torchtitan", "deepspeed"}},
                     {"Keys", kLines, "", "What the file does not say, one per line: gpus=64, model=llama-3-8b"},
                     {"Arguments", kLines, "", "The script's own, or a recipe's name, one per line"},
                     {"Variables", kLines, "", "NAME=VALUE, one per line"}},
          .action = "Import",
          .starts_at_once = !file.empty(),
          .work = [](const Given& given, const api::Context& context) {
            return Answer{.opened = api::open_settings({.file = given.needed("File"),
                                                        .from = given.needed("Framework"),
                                                        .arguments = given.lines("Arguments"),
                                                        .env = given.lines("Variables"),
                                                        .changes = {.overrides = given.lines("Keys")}},
                                                       context)};
          }};
}

Task inspect_task(const std::string& checkpoint) {
  return {.title = "Inspect a checkpoint",
          .inputs = {{"Checkpoint", kPath, checkpoint, "A file or folder, in any format"}},
          .action = "Inspect",
          .starts_at_once = !checkpoint.empty(),
          .work = [](const Given& given, const api::Context& context) {
            return Answer{report::inspection_report(api::inspect({given.needed("Checkpoint")}, context), false)};
          }};
}

Task convert_task(const std::string& checkpoint) {
  return {.title = "Convert a checkpoint",
          .inputs = {{"Source", kPath, checkpoint, "A file or folder, in any format"},
                     {"Destination", kNewPath, "", "It must not exist yet"},
                     {"Format", kChoice, "hf", "", {"hf", "safetensors", "dcp", "megatron", "paddle"}},
                     {"Keys", kLines, "", "One per line: model=config.json, dtype=bfloat16"}},
          .action = "Convert",
          .work = [](const Given& given, const api::Context& context) {
            return Answer{report::conversion_report(api::convert({.source = given.needed("Source"),
                                                                  .destination = given.needed("Destination"),
                                                                  .changes = {.overrides = given.lines("Keys")},
                                                                  .to = given.needed("Format")},
                                                                 context))};
          }};
}

Task calibrate_task(const api::Storage& storage) {
  return {.title = "Calibrate to your own runs",
          .inputs = {{"Runs", kLines, "",
                      "One path or run id per line. Measured jobs, training logs and traces fit a framework; "
                      "nccl-tests logs fit a cluster"},
                     {"Job of traces", kPath, "", "Needed only for profiler traces"},
                     {"Keys", kLines, "", "What the files do not say, one per line: cluster=dgx-h100"},
                     {"Write to", kNewPath, "", "A YAML file, to name as the job's framework or cluster"}},
          .action = "Calibrate",
          .work = [storage](const Given& given, const api::Context& context) {
            // Without runs, the request would start ranks to measure this machine.
            given.needed("Runs");
            return Answer{report::calibration_report(api::calibrate({.sources = given.lines("Runs"),
                                                                     .job = given.lines("Job of traces"),
                                                                     .changes = {.overrides = given.lines("Keys")},
                                                                     .output = given.optional("Write to"),
                                                                     .storage = storage},
                                                                    context))};
          }};
}

}  // namespace meshwright::gui
