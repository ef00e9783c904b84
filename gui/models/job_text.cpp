#include "gui/models/job_text.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <span>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/collective/measured.h"
#include "model/frameworks/log.h"
#include "model/job/job.h"
#include "model/plan/serialize.h"
#include "sim/kinds/kinds.h"
#include "sim/profiler/traces.h"

namespace meshwright::gui {
namespace {

namespace fs = std::filesystem;
using Keys = std::span<const std::string_view>;
using Lines = std::vector<std::string>;

Lines lines_of(std::string_view text) {
  Lines lines;
  for (std::size_t from = 0, end = 0; from < text.size(); from = end + 1) {
    end = std::min(text.find('\n', from), text.size());
    lines.emplace_back(text.substr(from, end - from));
  }
  return lines;
}

bool is_filler(std::string_view line) { return trim(line).empty() || trim(line).starts_with('#'); }
std::size_t indent_of(const std::string& line) { return line.find_first_not_of(' '); }

std::string comment_of(const std::string& line) {
  const std::size_t mark = line.find(" #");
  if (mark == std::string::npos || line.find_first_of("\"'") < mark) return "";
  return line.substr(line.find_last_not_of(' ', mark) + 1);
}

/// One past the last line of the entry that starts at `first`.
std::size_t entry_end(const Lines& lines, std::size_t first, std::size_t limit) {
  const std::size_t indent = indent_of(lines[first]);
  std::size_t end = first + 1;
  for (std::size_t at = end; at < limit; ++at) {
    if (is_filler(lines[at])) continue;
    if (indent_of(lines[at]) < indent || (indent_of(lines[at]) == indent && lines[at][indent] != '-')) break;
    end = at + 1;
  }
  return end;
}

/// Makes the block map on lines [from, limit) say what `map` does under `keys`.
void rewrite_entry(Lines& lines, std::size_t from, std::size_t limit, const Value& map, Keys keys) {
  while (from < limit && is_filler(lines[from])) ++from;
  const std::size_t indent = from < limit ? indent_of(lines[from]) : 0;
  const auto opens = [&](const std::string& line) {
    return indent_of(line) == indent && same_name(trim(line.substr(0, line.find(':'))), keys[0]);
  };
  while (from < limit && !opens(lines[from])) ++from;
  const std::size_t end = from < limit ? entry_end(lines, from, limit) : from;
  const Value& value = map[keys[0]];
  const std::string comment = from < end ? comment_of(lines[from]) : "";
  if (from + 1 < end && keys.size() > 1 && value.is_map() &&
      trim(lines[from].substr(0, lines[from].size() - comment.size())).ends_with(':')) {
    return rewrite_entry(lines, from + 1, end, value, keys.subspan(1));
  }
  Lines fresh = value.is_null() ? Lines() : lines_of(to_yaml(Value::map({{keys[0], value}})));
  for (std::string& line : fresh) line.insert(0, indent, ' ');
  if (!fresh.empty()) fresh.front() += comment;
  lines.insert(lines.erase(lines.begin() + from, lines.begin() + end), fresh.begin(), fresh.end());
}

/// Also removes the maps that this leaves empty.
void erase_key(Value& map, Keys keys) {
  Value* inner = map.is_map() ? map.find(keys[0]) : nullptr;
  if (inner == nullptr) return;
  if (keys.size() > 1) erase_key(*inner, keys.subspan(1));
  if (keys.size() == 1 || (inner->is_map() && inner->size() == 0)) map.erase(keys[0]);
}

bool reads_as(const std::string& text, const Value& job) {
  try {
    return parse_document(text, {}) == job;
  } catch (const InputError&) {
    return false;
  }
}

std::string shell_word(const std::string& word) {
  const auto safe = [](unsigned char c) {
    return std::isalnum(c) || std::string_view("_-./=:").find(c) != std::string_view::npos;
  };
  if (std::all_of(word.begin(), word.end(), safe)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string flow_yaml(const Value& value) {
  if (value.size() == 0) return std::string(trim(to_yaml(value)));
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < value.size(); ++i)
    parts.push_back((value.is_map() ? flow_yaml(value.keys()[i]) + ": " : "") + flow_yaml(value.items()[i]));
  return value.is_map() ? "{" + join(parts, ", ") + "}" : "[" + join(parts, ", ") + "]";
}

void add_assignments(const Value& map, const std::string& prefix, std::string& command) {
  const auto is_plain = [](const std::string& key) { return key.find_first_of("./=") == std::string::npos; };
  for (std::size_t i = 0; i < map.size(); ++i) {
    const Value& value = map.items()[i];
    if (prefix.empty() && value.is_map() && value.size() > 0 && std::ranges::all_of(value.keys(), is_plain)) {
      add_assignments(value, map.keys()[i] + ".", command);
    } else {
      command += " " + shell_word(prefix + map.keys()[i] + "=" + flow_yaml(value));
    }
  }
}

bool is_database(const std::string& path) {
  std::string start(15, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == "SQLite format 3";
}

bool is_model_config(const std::string& path, const std::string& text) {
  if (!path.ends_with(".json")) return false;
  try {
    const Value document = parse_document(text, {});
    return document.contains("model_type") || document.contains("architectures");
  } catch (const InputError&) {
    return false;
  }
}

Opened job_for_config(const fs::path& config) {
  return {.name = config.stem() == "config" ? config.parent_path().filename() : config.stem(),
          .text = "# A starting point for this model. Search finds the fastest layout.\nkind: train\nmodel: " +
                  flow_yaml(config.string()) +
                  "\ncluster: dgx-h100\nbatch: {global: 64, micro: 1, seq: 2048}\nparallel: {dp: 8, zero: 1}\n"};
}

Opened job_for_log(std::string_view log, const std::string& path) {
  const Imported imported = read_training_log(log, source_of_file(path)).imported;
  std::string text;
  for (const std::string& note : imported.notes) {
    for (const std::string_view line : split(note, '\n')) text += fmt::format("# {}\n", printable(line));
  }
  return {.name = path == "-" ? "job" : fs::path(path).stem().string(), .text = text + to_yaml(imported.job)};
}

}  // namespace

std::string with_key(const std::string& text, std::string_view dotted, std::string_view value) {
  const std::vector<std::string_view> keys = split(dotted, '.');
  Value job = parse_document(text, {.name = "the job"});
  if (trim(value).empty()) {
    erase_key(job, keys);
  } else {
    apply_override(job, fmt::format("{}={}", dotted, trim(value)));
  }
  Lines lines = lines_of(text);
  rewrite_entry(lines, 0, lines.size(), job, keys);
  const std::string edited = join(lines, "\n") + "\n";
  // JSON, anchors and the like are beyond editing by lines.
  return reads_as(edited, job) ? edited : to_yaml(job);
}

const Value& value_at(const Value& job, std::string_view dotted) {
  const std::size_t dot = dotted.find('.');
  const Value& value = job[dotted.substr(0, dot)];
  if (dot == std::string_view::npos) return value;
  const std::string_view rest = dotted.substr(dot + 1);
  return !value.is_map() && (rest == "preset" || rest == "placements") ? value : value_at(value, rest);
}

std::string inline_yaml(const Value& value) {
  if (value.is_null()) return "";
  return value.text().empty() ? flow_yaml(value) : value.text();
}

std::string as_command(const Value& job, std::string_view command) {
  std::string line = fmt::format("meshwright {}", command);
  if (job.is_map()) add_assignments(with_absolute_paths(job), "", line);
  return line;
}

Opened open_file(const std::string& path) {
  std::error_code ignored;
  if (path != "-" && !fs::exists(path, ignored)) {
    if (const auto example = bundled_text("examples", path)) return {.name = path, .text = std::string(*example)};
    if (path.find_first_of("./") == std::string::npos)
      throw InputError("{}: there is no such file or example; {}", path, suggest(path, bundled_names("examples")));
  }
  const fs::path full = fs::absolute(path, ignored).lexically_normal();
  if (fs::is_directory(full, ignored)) {
    if (fs::exists(full / "config.json", ignored)) return job_for_config(full / "config.json");
    if (holds_profiler_traces(full)) return {.traces = {full}};
    throw InputError("{}: the folder has no config.json and no profiler trace", path);
  }
  const bool is_file = path != "-" && fs::is_regular_file(full, ignored);
  if (is_file && is_database(path)) return {.database = full};
  if (is_file && names_profiler_trace(full)) return {.traces = {full}};
  const bool may_be_long = full.extension() == ".log" || full.extension() == ".out";
  std::string text = may_be_long ? read_log(path) : read_text_file(path);
  if (may_be_long || looks_like_training_log(text)) return job_for_log(text, path);
  if (looks_like_saved_plan(text))
    return {.name = full.stem(), .text = to_yaml(plan_from_json(text, source_of_file(path)).job)};
  if (is_model_config(path, text)) return job_for_config(full);
  return {.name = is_file ? full.stem() : "job", .text = std::move(text), .path = is_file ? full : ""};
}

std::vector<Example> examples() {
  std::vector<Example> all;
  for (const std::string& name : bundled_names("examples")) {
    const Value job = *bundled_document("examples", name);
    if (job.contains("jobs")) continue;  // a suite
    std::vector<std::string> comment;
    for (const std::string& line : lines_of(*bundled_text("examples", name))) {
      if (!line.starts_with("# ")) break;
      comment.push_back(line.substr(2));
    }
    all.push_back({name, job_kind(Field(job)).name, join(comment, " ")});
  }
  const auto place = [](const Example& example) {
    return example.kind == "train" ? 0 : example.kind == "reshard" ? 1 : 2;
  };
  std::stable_sort(all.begin(), all.end(), [&](const Example& a, const Example& b) { return place(a) < place(b); });
  return all;
}

}  // namespace meshwright::gui
