#include "gui/models/job_text.h"

#include <algorithm>
#include <span>

#include "model/base/document.h"
#include "model/base/text.h"
#include "model/job/job.h"

namespace meshwright::gui {
namespace {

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

std::string shortest_key(const Value& job, const std::string& key) {
  const std::string parent = key.substr(0, key.find('.'));
  return (key.ends_with(".preset") || key.ends_with(".placements")) && !job[parent].is_map() ? parent : key;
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

}  // namespace meshwright::gui
