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

// The map or list in which a key can be set, made from whatever stood there.
void open_up(Value& value, std::string_view own_key) {
  const bool is_side = same_name(own_key, "src") || same_name(own_key, "dst");
  if (value.is_map() || (value.is_list() && !is_side)) return;
  Value opened = Value::map();
  opened.locate(value.source(), value.line());
  if (!value.is_null()) opened.set(is_side ? "placements" : "preset", value);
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
