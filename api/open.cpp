#include "api/open.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/checkpoint/folder.h"
#include "model/collective/measured.h"
#include "model/frameworks/log.h"
#include "model/plan/serialize.h"
#include "sim/profiler/traces.h"

namespace meshwright::api {
namespace {

namespace fs = std::filesystem;

bool is_database(const std::string& path) {
  std::string start(15, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == "SQLite format 3";
}

/// Null for another file, and for JSON that does not parse: the editor shows why.
Value json_in(const fs::path& path, const std::string& text) {
  try {
    return path.extension() == ".json" ? parse_document(text, {}) : Value();
  } catch (const InputError&) {
    return {};
  }
}

/// The framework whose settings the file holds; empty if none's.
std::string framework_of_settings(const fs::path& path, const Value& json) {
  const std::string ending = lower(path.extension().string());
  if (ending == ".sh" || ending == ".sbatch" || ending == ".slurm") return "megatron";
  if (ending == ".toml" || ending == ".py") return "torchtitan";
  const auto has = [&](const char* key) { return json.contains(key); };
  return has("zero_optimization") || has("train_batch_size") || has("train_micro_batch_size_per_gpu") ? "deepspeed"
                                                                                                      : "";
}

std::string path_line(std::string_view key, const fs::path& path) {
  return to_yaml(Value::map({{key, path.string()}}));
}

Opened job_for_config(const fs::path& config) {
  return {.name = config.stem() == "config" ? config.parent_path().filename() : config.stem(),
          .text = "# A starting point for this model. Search finds the fastest layout.\nkind: train\n" +
                  path_line("model", config) +
                  "cluster: dgx-h100\nbatch: {global: 64, micro: 1, seq: 2048}\nparallel: {dp: 8, zero: 1}\n"};
}

Opened job_for_checkpoint(const fs::path& path) {
  return {.name = path.stem(),
          .text = "# Loads this checkpoint, sharded over eight GPUs.\nkind: load\n" + path_line("checkpoint", path) +
                  "dst: {mesh: 8, placements: [S0]}\n"};
}

Opened job_for_log(std::string_view log, const std::string& path) {
  Imported read = read_training_log(log, source_of_file(path)).imported;
  // A Megatron log prints hundreds of arguments that were never given.
  read.not_modelled.clear();
  const ImportedJob imported{std::move(read)};
  return {.name = path == "-" ? "job" : fs::path(path).stem().string(),
          .text = imported.remarks() + to_yaml(imported.job)};
}

Opened open_folder(const fs::path& folder) {
  std::error_code ignored;
  if (fs::exists(folder / "config.json", ignored)) return job_for_config(folder / "config.json");
  if (std::ranges::any_of(LocalFolder(folder).names(), is_checkpoint_file)) return job_for_checkpoint(folder);
  if (holds_profiler_traces(folder)) return {.traces = {folder}};
  throw InputError("{}: the folder has no config.json, checkpoint or profiler trace", folder.string());
}

}  // namespace

Opened open_file(const std::string& path) {
  std::error_code ignored;
  if (path != "-" && !fs::exists(path, ignored)) {
    if (const auto example = bundled_text("examples", path)) return {.name = path, .text = std::string(*example)};
    if (path.find_first_of("./") == std::string::npos)
      throw InputError("{}: there is no such file or example; {}", path, suggest(path, bundled_names("examples")));
  }
  const fs::path full = fs::absolute(path, ignored).lexically_normal();
  if (fs::is_directory(full, ignored)) return open_folder(full.has_filename() ? full : full.parent_path());
  const bool is_file = path != "-" && fs::is_regular_file(full, ignored);
  if (is_file && is_database(path)) return {.database = full};
  if (is_file && is_checkpoint_file(full.filename().string())) return job_for_checkpoint(full);
  if (is_file && names_profiler_trace(full)) return {.traces = {full}};

  const bool may_be_long = full.extension() == ".log" || full.extension() == ".out";
  std::string text = may_be_long ? read_log(path) : read_text_file(path);
  if (may_be_long || looks_like_training_log(text)) return job_for_log(text, path);
  if (looks_like_saved_plan(text))
    return {.name = full.stem(), .text = to_yaml(plan_from_json(text, source_of_file(path)).job)};
  const Value json = json_in(full, text);
  if (json.contains("model_type") || json.contains("architectures")) return job_for_config(full);
  if (const std::string from = framework_of_settings(full, json); !from.empty())
    return {.name = full.stem(), .settings = full, .settings_from = from};
  return {.name = is_file ? full.stem() : "job", .text = std::move(text), .path = is_file ? full : ""};
}

Opened open_settings(const ImportJobRequest& request, const Context& context) {
  const ImportedJob imported = import_job(request, context);
  return {.name = fs::path(request.file).stem(), .text = imported.remarks() + to_yaml(imported.job)};
}

std::vector<Example> examples() {
  std::vector<Example> all;
  for (const std::string& name : bundled_names("examples")) {
    const Value job = *bundled_document("examples", name);
    if (job.contains("jobs")) continue;  // a suite
    std::vector<std::string> comment;
    for (const std::string_view line : split(*bundled_text("examples", name), '\n')) {
      if (!line.starts_with("# ")) break;
      comment.emplace_back(line.substr(2));
    }
    all.push_back({name, &job_kind(Field(job)), join(comment, " ")});
  }
  std::ranges::stable_sort(all, {}, [](const Example& example) { return example.kind->gallery_place; });
  return all;
}

Draft read_draft(std::string_view text, const Source& source) {
  Draft draft{parse_document(text, source)};
  try {
    draft.kind = &job_kind(Field(draft.job));
    draft.form = draft.kind->form(draft.job);
  } catch (const InputError&) {
    // Planning reports it.
    draft.form = {{"kind", "Kind of job", kFormColumns}};
    for (const JobKind& kind : job_kinds()) draft.form[0].choices.push_back(kind.name);
  }
  return draft;
}

}  // namespace meshwright::api
