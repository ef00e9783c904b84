#include <nlohmann/json.hpp>

#include "model/base/document.h"
#include "model/base/error.h"
#include "model/base/limits.h"

namespace meshwright {
namespace {

class TreeBuilder final : public nlohmann::json::json_sax_t {
 public:
  explicit TreeBuilder(const Source& source) : source_(std::make_shared<Source>(source)) {}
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
    value.locate(source_, 0);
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
  std::vector<Value*> open_;
  std::string key_;
  Value root_;
};

}  // namespace

Value parse_json(std::string_view text, const Source& source) {
  TreeBuilder builder(source);
  nlohmann::json::sax_parse(text.begin(), text.end(), &builder);
  return builder.take();
}

}  // namespace meshwright
