#include "model/base/json_document.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "model/base/document.h"
#include "model/base/error.h"
#include "model/base/limits.h"

namespace meshwright {
namespace {

/// Feeds the parser, and counts the lines that it has passed.
struct CountingIterator {
  // NOLINTBEGIN(readability-identifier-naming): the standard's names
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;
  // NOLINTEND(readability-identifier-naming)

  const char* at = nullptr;
  int* line = nullptr;
  /// The parser reads one character past a number, so a line's end counts only with the next character.
  bool after_line_end = false;

  reference operator*() const { return *at; }
  CountingIterator& operator++() {
    *line += std::exchange(after_line_end, *at++ == '\n') ? 1 : 0;
    return *this;
  }
  bool operator==(const CountingIterator& other) const { return at == other.at; }
};

bool repeats_a_key(const Value& value) {
  std::vector<std::string_view> keys(value.keys().begin(), value.keys().end());
  std::sort(keys.begin(), keys.end());
  return std::adjacent_find(keys.begin(), keys.end()) != keys.end() ||
         std::any_of(value.items().begin(), value.items().end(), repeats_a_key);
}

class TreeBuilder final : public nlohmann::json::json_sax_t {
 public:
  TreeBuilder(const Source& source, const int& line) : source_(std::make_shared<Source>(source)), line_(&line) {}
  Value take() { return std::move(root_); }

  bool null() override { return add(Value()); }
  bool boolean(bool flag) override { return add(flag); }
  bool number_integer(std::int64_t integer) override { return add(integer); }
  bool number_unsigned(std::uint64_t integer) override {
    return integer > INT64_MAX ? add(static_cast<double>(integer)) : add(integer);
  }
  bool number_float(double number, const std::string&) override { return add(number); }
  bool string(std::string& text) override { return add(std::move(text)); }
  bool binary(binary_t&) override { return false; }
  bool key(std::string& text) override {
    key_ = std::move(text);
    key_line_ = *line_;
    return true;
  }
  bool start_object(std::size_t) override { return open(Value::map()); }
  bool start_array(std::size_t) override { return open(Value::list()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception& error) override {
    const std::string_view what = error.what();
    throw InputError("{}: not valid JSON: {}", source_->name, what.substr(what.find("] ") + 2, 200));
  }

 private:
  Value& place(Value value) {
    value.locate(source_, !open_.empty() && open_.back()->is_map() ? key_line_ : *line_);
    if (open_.empty()) return root_ = std::move(value);
    Value& parent = *open_.back();
    return parent.is_list() ? parent.push(std::move(value)) : parent.append(std::move(key_), std::move(value));
  }
  bool add(Value value) {
    place(std::move(value));
    return true;
  }
  bool open(Value container) {
    if (std::ssize(open_) >= limits::kNesting) {
      throw InputError("{}: nested too deeply; the limit is {} levels", source_->name, limits::kNesting);
    }
    open_.push_back(&place(std::move(container)));
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  std::shared_ptr<const Source> source_;
  const int* line_;
  std::vector<Value*> open_;
  std::string key_;
  int key_line_ = 0;
  Value root_;
};

}  // namespace

Value parse_json(std::string_view text, const Source& source) {
  const int no_line = 0;
  TreeBuilder builder(source, no_line);
  nlohmann::json::sax_parse(text.begin(), text.end(), &builder);
  return builder.take();
}

std::optional<Value> parse_sound_json(std::string_view text, const Source& source) {
  int line = 1;
  TreeBuilder builder(source, line);
  try {
    nlohmann::json::sax_parse(CountingIterator{text.data(), &line}, CountingIterator{text.data() + text.size()},
                              &builder);
  } catch (const InputError&) {
    return std::nullopt;
  }
  Value root = builder.take();
  if (repeats_a_key(root)) return std::nullopt;
  return root;
}

}  // namespace meshwright
