#include "model/base/record.h"

#include <cxxabi.h>

#include <cmath>
#include <cstdlib>
#include <memory>

#include "model/base/units.h"

namespace meshwright::record {

void put(Value& map, std::string_view key, Value member, bool keep_null, bool keep_empty) {
  if (key.empty()) {
    for (std::size_t i = 0; i < member.keys().size(); ++i) map.set(member.keys()[i], member.items()[i]);
    return;
  }
  const bool empty = member.size() == 0 && member.text().empty() && !member.is_number() && !member.flag();
  if (member.is_null() ? keep_null : keep_empty || !empty) map.append(std::string(key), std::move(member));
}

void put_type(Value& members, std::string_view key, Value type, bool may_be_absent) {
  const bool optional = type.contains("optional");
  if (!key.empty()) {
    members.set(key, may_be_absent && !optional ? Value::map({{"optional", type}}) : type);
    return;
  }
  const Value& inner = (optional ? type["optional"] : type)["members"];
  for (std::size_t i = 0; i < inner.size(); ++i) put_type(members, inner.keys()[i], inner.items()[i], optional);
}

std::string short_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> full(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                    std::free);
  const std::string_view name = full ? full.get() : type.name();
  return std::string(name.substr(name.rfind(':') + 1));
}

std::int64_t read_integer(const Field& field, Within within, std::int64_t least, std::int64_t most) {
  return field.integer(within.least > static_cast<double>(least) ? static_cast<std::int64_t>(within.least) : least,
                       within.most < static_cast<double>(most) ? static_cast<std::int64_t>(within.most) : most);
}

double read_number(const Field& field, Within within) {
  if (!within.is_time) return field.number(within.least, within.most);
  const double seconds = field.seconds();
  if (seconds < within.least || seconds > within.most)
    field.fail("must be from {:g} to {} seconds", within.least, format_count(std::llround(within.most)));
  return seconds;
}

}  // namespace meshwright::record
