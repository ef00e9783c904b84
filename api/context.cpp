#include "api/context.h"

namespace meshwright::api {

void refuse_option(const std::string& option, const std::string& cause) { throw FieldError("", 0, option, cause); }

std::size_t option_choice(const std::string& option, const std::string& given, const std::vector<std::string>& names) {
  const Value value(given);
  return Field(value, option).choice(names);
}

}  // namespace meshwright::api
