#include "cli/import_job.h"

#include <algorithm>
#include <filesystem>

#include "cli/output_file.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/frameworks/import.h"
#include "model/job/job.h"
#include "sim/predict/planning.h"

namespace meshwright::cli {
namespace {

/// As comments, so that they stay with the job.
std::string remarks(const Imported& imported) {
  std::string text;
  const auto add = [&](std::string line) {
    std::replace(line.begin(), line.end(), '\n', ' ');
    text += fmt::format("# {}\n", printable(line));
  };
  for (const std::string& note : imported.notes) add(note);
  if (!imported.not_modelled.empty()) add("Not modelled:");
  for (const std::string& setting : imported.not_modelled) add("  " + setting);
  return text;
}

}  // namespace

Outcome import_job(const Arguments& arguments) {
  const bool megatron = arguments["--from"].choice({"megatron", "torchtitan"}) == 0;
  std::vector<std::string> files, changes;
  Value given;
  for (const std::string& word : arguments.words) {
    std::error_code ignored;
    const bool change = is_override(word) && !std::filesystem::is_regular_file(word, ignored);
    (change ? changes : files).push_back(word);
    if (change) apply_override(given, word);
  }
  if (files.size() != 1) throw InputError("--from: give one file to import, or - for standard input");
  require_output_file(arguments, "--output");
  const Field gpus = Field(given)["gpus"];
  const std::optional<std::int64_t> count = gpus ? std::optional(gpus.integer(1, limits::kRanks)) : std::nullopt;
  const std::string text = read_text_file(files.front());
  const Source source = source_of_file(files.front());
  Imported imported =
      megatron ? import_megatron(text, source, count) : import_torchtitan(text, source, count, given["model"]);
  for (const std::string& change : changes) apply_override(imported.job, change);
  imported.job.locate(std::make_shared<Source>(Source{source.name + ", as a job"}), 0);
  const Value job = with_absolute_paths(imported.job);
  const Rank ranks = plan_on_cluster(job).plan.ranks();

  Outcome outcome{Value::map({{"job", job},
                              {"ranks", ranks},
                              {"not_modelled", Value::list(imported.not_modelled)},
                              {"notes", Value::list(imported.notes)}}),
                  remarks(imported) + to_yaml(job)};
  if (const Field output = arguments["--output"]) {
    const std::string path = output.text();
    write_file(path, lower(path).ends_with(".json") ? to_json(job, true) + "\n" : outcome.text);
    outcome.text = fmt::format(
        "{0}Wrote {1}, a job for {2}. `meshwright sim {1}` predicts it, and `meshwright search {1} --free all` looks "
        "for a faster layout.\n",
        remarks(imported), printable(path), format_count(ranks, "GPU"));
  }
  return outcome;
}

}  // namespace meshwright::cli
