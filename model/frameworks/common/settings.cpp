#include "model/frameworks/common/settings.h"

namespace meshwright::exchange {

void Settings::add(const std::string& name, Value value, std::string shown, int line) {
  value.locate(source_, line);
  entries_[name] = {std::move(value), std::move(shown), added_++};
}

Field Settings::operator[](const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return Field(absent_, name);
  found->second.read = true;
  return Field(found->second.value, name);
}

bool Settings::is(const std::string& name, std::string_view text) {
  const auto found = entries_.find(name);
  return found != entries_.end() && found->second.value.text() == text && has(name);
}

std::vector<std::string> Settings::unread() const {
  std::map<std::size_t, std::string> by_place;
  for (const auto& [name, entry] : entries_) {
    if (!entry.read) by_place[entry.place] = entry.shown;
  }
  std::vector<std::string> shown;
  shown.reserve(by_place.size());
  for (const auto& [place, text] : by_place) shown.push_back(text);
  return shown;
}

bool is_whole_model(const Value& model) {
  return model.is_text() || model.contains("preset") || model.contains("model_type");
}

std::int64_t assume_gpus(std::int64_t fewest, std::vector<std::string>& notes) {
  notes.push_back(fmt::format("The number of GPUs is not given, so it is {}; gpus=N sets it.", fewest));
  return fewest;
}

}  // namespace meshwright::exchange
