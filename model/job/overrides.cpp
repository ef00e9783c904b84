#include <algorithm>
#include <cctype>

#include "model/base/document.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/job/job.h"

namespace meshwright {
namespace {

void forget_lines(Value& value) {
  value.locate(value.source(), 0);
  for (const Value& item : value.items()) forget_lines(const_cast<Value&>(item));
}

bool is_one_of(std::string_view key, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return same_name(name, key); });
}

/// A word in its place names one of several alternatives, which a key under it replaces.
bool takes_a_word_or_a_map(std::string_view key) { return is_one_of(key, {"recompute", "offload_activations"}); }

std::string_view key_of(std::string_view assignment) { return assignment.substr(0, assignment.find('=')); }

/// Null if there is none.
const Value& value_at(const Value& root, std::string_view dotted) {
  const Value* place = &root;
  for (const std::string_view key : split(dotted, '.')) place = &(*place)[key];
  return *place;
}

// The map or list in which a key can be set, made from whatever stood there.
void open_up(Value& value, std::string_view own_key) {
  const bool is_side = is_one_of(own_key, {"src", "dst"});
  if (value.is_map() || (value.is_list() && !is_side)) return;
  Value opened = Value::map();
  opened.locate(value.source(), value.line());
  if (!value.is_null() && !takes_a_word_or_a_map(own_key)) opened.set(is_side ? "placements" : "preset", value);
  value = std::move(opened);
}

}  // namespace

std::vector<std::string> with_common_keys(std::vector<std::string> own) {
  own.insert(own.end(), {"kind", "name", "cluster"});
  return own;
}

bool is_override(std::string_view word) {
  const std::string_view key = word.substr(0, word.find('='));
  return !key.empty() && key.size() < word.size() && std::isalpha(static_cast<unsigned char>(key[0])) != 0 &&
         key.find('/') == std::string_view::npos;
}

void apply_override(Value& job, std::string_view assignment) {
  if (!is_override(assignment)) throw InputError("command line: expected key=value, found '{}'", assignment);
  const std::string_view dotted = assignment.substr(0, assignment.find('='));
  const std::string_view text = assignment.substr(dotted.size() + 1);
  const auto source = std::make_shared<Source>(Source{.name = "command line"});
  Value value;
  try {
    value = parse_document(text, *source);
  } catch (const InputError&) {
    // A glob such as *.weight is not YAML, but can only be text.
    if (text.starts_with('[') || text.starts_with('{')) {
      throw FieldError(source->name, 0, std::string(dotted), "not a valid YAML list or map; quote it for the shell");
    }
    value = text;
  }
  value.locate(source, 0);
  forget_lines(value);
  set_dotted_key(job, dotted, std::move(value));
}

void apply_overrides(Value& job, const std::vector<std::string>& assignments) {
  for (auto next = assignments.begin(); next != assignments.end(); ++next) {
    apply_override(job, *next);
    const std::string_view parent = key_of(*next);
    const Value given = value_at(job, parent);
    if (given.is_null() || given.is_list() || takes_a_word_or_a_map(split(parent, '.').back())) continue;
    for (auto earlier = assignments.begin(); earlier != next; ++earlier) {
      const std::string_view key = key_of(*earlier);
      const bool is_under =
          key.size() > parent.size() && key[parent.size()] == '.' && same_name(key.substr(0, parent.size()), parent);
      if (is_under && value_at(given, key.substr(parent.size() + 1)).is_null()) apply_override(job, *earlier);
    }
  }
}

void set_dotted_key(Value& job, std::string_view dotted, Value value) {
  const auto source = value.source() != nullptr ? value.source() : std::make_shared<Source>();
  const std::vector<std::string_view> keys = split(dotted, '.');
  if (std::ssize(keys) > limits::kNesting) throw InputError("{}: a key is nested too deeply", source->name);
  Value* place = &job;
  std::string_view parent;
  for (const std::string_view key : keys) {
    open_up(*place, parent);
    if (place->is_list()) {
      const auto index = parse_integer(key);
      if (!index || *index < 0 || *index >= std::ssize(place->items())) {
        throw FieldError(source->name, 0, std::string(dotted),
                         fmt::format("{} is a list of {}; give an index from 0", parent, place->size()));
      }
      place = const_cast<Value*>(&place->items()[*index]);
    } else {
      if (!place->contains(key)) place->set(key, Value()).locate(source, 0);
      place = place->find(key);
    }
    parent = key;
  }
  *place = std::move(value);
}

}  // namespace meshwright
