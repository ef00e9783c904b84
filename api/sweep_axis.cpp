#include "api/sweep_axis.h"

#include "model/job/job.h"

namespace meshwright::api {

std::pair<std::string, std::vector<Value>> read_sweep_axis(const Field& word) {
  const std::string text = word.text();
  if (!is_override(text)) word.fail("'{}' is not key=values; put the job before --vary", text);
  const std::string key = text.substr(0, text.find('=')), values = text.substr(key.size() + 1);
  const auto parsed = [&](const std::string& list) {
    Value holder;
    try {
      apply_override(holder, "values=" + list);
    } catch (const FieldError& error) {
      refuse_option(key, error.cause);
    }
    return holder["values"].items();
  };
  const std::vector<Value> items = parsed("[" + values + "]");
  return {key, items.size() == 1 && items[0].is_list() ? items[0].items() : items};
}

}  // namespace meshwright::api
