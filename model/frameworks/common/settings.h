#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "model/base/field.h"

namespace meshwright::exchange {

/// Another program's flags or keys. It remembers which were read, so that the others can be listed.
class Settings {
 public:
  explicit Settings(const Source& source) : source_(std::make_shared<Source>(source)) { absent_.locate(source_, 0); }

  /// A later value replaces an earlier one. `shown` is how it is listed.
  void add(const std::string& name, Value value, std::string shown, int line);
  bool empty() const { return entries_.empty(); }

  /// These count as reading it.
  Field operator[](const std::string& name);
  bool has(const std::string& name) { return bool((*this)[name]); }
  /// Counts it as read only if it has this value.
  bool is(const std::string& name, std::string_view text);
  /// Does not count as reading it.
  bool mentions(const std::string& name) const { return entries_.contains(name); }

  /// In the order of the text.
  std::vector<std::string> unread() const;

 private:
  struct Entry {
    Value value;
    std::string shown;
    std::size_t place = 0;
    bool read = false;
  };

  std::shared_ptr<const Source> source_;
  Value absent_;
  std::map<std::string, Entry> entries_;
  std::size_t added_ = 0;
};

/// Whether the user's `model` names a whole one, not a few keys to change.
bool is_whole_model(const Value& model);

/// The fewest GPUs that the degrees allow, with a note that says so.
std::int64_t assume_gpus(std::int64_t fewest, std::vector<std::string>& notes);

}  // namespace meshwright::exchange
