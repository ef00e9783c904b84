#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/mark.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <sstream>

#include "model/base/document.h"
#include "model/base/error.h"
#include "model/base/files.h"
#include "model/base/json_document.h"
#include "model/base/syntax_error.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

Value plain_scalar(const std::string& text) {
  Value value(text);
  if (same_name(text, "true") || same_name(text, "false")) {
    value = same_name(text, "true");
  } else if (const auto integer = parse_integer(text)) {
    value = *integer;
  } else if (const auto number = parse_number(text)) {
    value = *number;
  }
  value.keep_spelling(text);
  return value;
}

// Builds the tree from the parser's events, which lets it refuse deep nesting and alias bombs as they arrive.
class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(const Source& source) : source_(std::make_shared<Source>(source)) { root_.locate(source_, 0); }
  Value take() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(at(Value(), mark), anchor, 1); }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    add(at(tag == "?" ? plain_scalar(text) : Value(text), mark), anchor, 1);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) fail(mark.line + 1, "an alias refers to the value that holds it");
    if (depth_of(found->second.first) + std::ssize(open_) > limits::kNesting) refuse_nesting(mark);
    add(found->second.first, YAML::NullAnchor, found->second.second);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Value::list(), mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Value::map(), mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Value value;
    YAML::anchor_t anchor;
    std::int64_t values_before;
    std::optional<Value> key;
    std::set<std::string> keys;
    Value inherited;  // through YAML's `<<` key
  };

  static int depth_of(const Value& value) {
    int deepest = 0;
    for (const Value& item : value.items()) deepest = std::max(deepest, 1 + depth_of(item));
    return deepest;
  }

  [[noreturn]] void fail(int line, const std::string& cause) const { throw SyntaxError(source_->name, line, cause); }
  [[noreturn]] void refuse_nesting(const YAML::Mark& mark) const {
    const bool keyed = !open_.empty() && open_.front().key;
    fail(mark.line + 1, fmt::format("{}nested too deeply; the limit is {} levels",
                                    keyed ? open_.front().key->text() + ": " : "", limits::kNesting));
  }

  Value at(Value value, const YAML::Mark& mark) const {
    value.locate(source_, mark.line + 1);
    return value;
  }

  void open(Value container, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (std::ssize(open_) >= limits::kNesting) refuse_nesting(mark);
    open_.push_back({at(std::move(container), mark), anchor, values_});
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    for (std::size_t i = 0; i < done.inherited.size(); ++i) {
      const std::string& key = done.inherited.keys()[i];
      if (!done.keys.contains(key)) done.value.append(key, done.inherited.items()[i]);
    }
    const std::int64_t inside = values_ - done.values_before;
    values_ = done.values_before;
    add(std::move(done.value), done.anchor, inside + 1);
  }

  void add(Value value, YAML::anchor_t anchor, std::int64_t values) {
    values_ += values;
    if (values_ > limits::kDocumentValues) {
      fail(value.line(), fmt::format("too large; the limit is {} values", limits::kDocumentValues));
    }
    if (anchor != YAML::NullAnchor) anchors_[anchor] = {value, values};
    if (open_.empty()) {
      if (value.is_null()) return;
      if (!root_.is_null()) fail(value.line(), "a second document follows the first; give one");
      root_ = std::move(value);
    } else if (open_.back().value.is_list()) {
      open_.back().value.push(std::move(value));
    } else {
      add_to_map(open_.back(), std::move(value));
    }
  }

  void add_to_map(Open& map, Value value) const {
    if (!map.key) {
      if (value.is_list() || value.is_map() || value.is_null()) fail(value.line(), "a key must be plain text");
      if (!map.keys.insert(value.text()).second) fail(value.line(), value.text() + ": this key is given twice");
      map.key = std::move(value);
      return;
    }
    if (map.key->text() == "<<" && value.is_map()) {
      map.inherited = std::move(value);
    } else {
      value.locate(source_, map.key->line());
      map.value.append(map.key->text(), std::move(value));
    }
    map.key.reset();
  }

  std::shared_ptr<const Source> source_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, std::pair<Value, std::int64_t>> anchors_;
  std::int64_t values_ = 0;
  Value root_;
};

// YAML allows these nowhere that people put them, as when they paste from a web page: tabs and no-break spaces in the
// indentation, Markdown's fences, and the comments of JSON editors.
std::string without_pasting_marks(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  std::string out;
  out.reserve(text.size());
  bool indenting = true;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with(kNoBreakSpace) && (indenting || out.ends_with(':') || out.ends_with(','))) {
      out += ' ';
      ++at;
    } else if (indenting && text[at] == '\t') {
      out += "    ";
    } else if (indenting && (text.substr(at).starts_with("```") || text.substr(at).starts_with("// "))) {
      out += '#';
      indenting = false;
    } else {
      out += text[at];
      indenting = text[at] == '\n' || (indenting && text[at] == ' ');
    }
  }
  return out;
}

// The YAML parser holds all of a JSON document's tokens at once, and is several times slower than the JSON one. It also
// refuses the surrogate pairs by which JSON escapes an emoji.
std::optional<Value> parse_as_json(std::string_view text, const Source& source) {
  constexpr std::size_t kLarge = 64 << 10;
  if (text.size() < kLarge && text.find("\\u") == std::string_view::npos) return std::nullopt;
  if (std::count(text.begin(), text.end(), ',') > limits::kDocumentValues) {
    throw InputError("{}: too large; the limit is {} values", source.name, limits::kDocumentValues);
  }
  return parse_sound_json(text, source);
}

std::string indentation_hint(std::string_view text) {
  const std::size_t tab = text.find("\n\t");
  if (tab == std::string_view::npos || text.find("\n ") == std::string_view::npos) return "";
  return fmt::format(" (line {} is indented with a tab, and others with spaces)",
                     2 + std::count(text.begin(), text.begin() + tab, '\n'));
}

}  // namespace

Value parse_document(std::string_view text, const Source& source) {
  if (text.find('\0') != std::string_view::npos) throw InputError("{}: this is not a text file", source.name);
  if (std::optional<Value> json = parse_as_json(text, source)) return std::move(*json);
  std::istringstream stream(without_pasting_marks(text));
  TreeBuilder builder(source);
  try {
    YAML::Parser parser(stream);
    // The parser can report empty documents for ever on a stray comma.
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents) {
      if (documents > limits::kNesting) throw InputError("{}: not valid YAML or JSON", source.name);
    }
  } catch (const YAML::Exception& error) {
    throw SyntaxError(source.name, error.mark.line + 1,
                      fmt::format("not valid YAML or JSON: {}{}", error.msg, indentation_hint(text)));
  }
  return builder.take();
}

Source source_of_file(const std::string& path) {
  if (path == "-") return {.name = "standard input"};
  return {.name = path, .folder = std::filesystem::path(path).parent_path().string()};
}

Value load_document(const std::string& path) { return parse_document(read_text_file(path), source_of_file(path)); }

}  // namespace meshwright
