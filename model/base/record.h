#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "model/base/any_record.h"
#include "model/base/field.h"

/// A record is a struct that lists its members once, under the keys that JSON, YAML and Python know them by:
///
///     static void fields(auto& self, auto&& f) { f("time_s", self.time_s); f("notes", self.notes, kIfAny); }
///
/// A member is a number, a flag, text, a Value, a record, or an optional, vector or Named of those. Under the key ""
/// its own keys stand among the record's. After the member may come any of the marks below.
namespace meshwright {

template <typename Struct>
concept Record = requires(Struct& record) { Struct::fields(record, 0); };

/// A map that keeps its order.
template <typename Item>
using Named = std::vector<std::pair<std::string, Item>>;

/// An optional that is empty is left out, unless it has this mark.
inline constexpr struct OrNull {
} kOrNull;
/// Leaves out an empty list or text, and a flag that is off.
inline constexpr struct IfAny {
} kIfAny;
/// What a number that is read must lie within.
struct Within {
  double least = -std::numeric_limits<double>::max();
  double most = std::numeric_limits<double>::max();
  bool is_time = false;  // so it may be typed with a unit
};

namespace record {

template <typename Type, template <typename...> typename Template>
inline constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIs<Template<Arguments...>, Template> = true;

template <typename Type>
concept NamedList = kIs<Type, std::vector> && kIs<typename Type::value_type, std::pair>;

template <typename Mark, typename... Marks>
inline constexpr bool kHas = (std::is_same_v<Mark, Marks> || ...);

/// Adds a member to a record's map.
void put(Value& map, std::string_view key, Value member, bool keep_null, bool keep_empty);
/// Adds a member's type to a record's.
void put_type(Value& members, std::string_view key, Value type, bool may_be_absent);
std::string short_name(const std::type_info& type);
std::int64_t read_integer(const Field& field, Within within, std::int64_t least, std::int64_t most);
double read_number(const Field& field, Within within);

template <typename Type>
Value write(const Type& given) {
  if constexpr (Record<Type>) {
    Value map = Value::map();
    Type::fields(given, [&]<typename... Marks>(std::string_view key, const auto& member, Marks...) {
      put(map, key, write(member), kHas<OrNull, Marks...>, !kHas<IfAny, Marks...>);
    });
    return map;
  } else if constexpr (kIs<Type, std::optional>) {
    return given ? write(*given) : Value();
  } else if constexpr (NamedList<Type>) {
    Value map = Value::map();
    for (const auto& [name, item] : given) map.append(name, write(item));
    return map;
  } else if constexpr (kIs<Type, std::vector>) {
    Value list = Value::list();
    for (const auto& item : given) list.push(write(item));
    return list;
  } else if constexpr (std::is_same_v<Type, AnyRecord>) {
    return given.value();
  } else {
    return Value(given);
  }
}

template <typename Type>
void read(const Field& field, Type& result, Within within = {});

/// `find` gives the Field of a key. Members that it finds nothing for stay as they are.
template <Record Struct>
void read_members(const auto& find, Struct& result) {
  Struct::fields(result, [&]<typename Member>(std::string_view key, Member& member, auto... marks) {
    if constexpr (Record<Member>) {
      if (key.empty()) return read_members(find, member);
    }
    Within within;
    [[maybe_unused]] const auto note = [&](auto mark) {
      if constexpr (std::is_same_v<decltype(mark), Within>) within = mark;
    };
    (note(marks), ...);
    if (const Field field = find(key)) read(field, member, within);
  });
}

template <typename Type>
void read(const Field& field, Type& result, Within within) {
  if constexpr (Record<Type>) {
    std::vector<std::string> keys;
    read_members([&](std::string_view own) { return field[keys.emplace_back(own)]; }, result);
    field.allow_only(keys);
  } else if constexpr (kIs<Type, std::optional>) {
    read(field, result.emplace(), within);
  } else if constexpr (NamedList<Type>) {
    result.clear();
    for (const Field& entry : field.entries()) {
      auto& [name, item] = result.emplace_back();
      name = field.value().keys()[result.size() - 1];
      read(entry, item);
    }
  } else if constexpr (kIs<Type, std::vector>) {
    result.clear();
    for (const Field& item : field.items()) read(item, result.emplace_back(), within);
  } else if constexpr (std::is_same_v<Type, bool>) {
    result = field.flag();
  } else if constexpr (std::is_integral_v<Type>) {
    using Limits = std::numeric_limits<Type>;
    result = static_cast<Type>(read_integer(field, within, Limits::min(), Limits::max()));
  } else if constexpr (std::is_floating_point_v<Type>) {
    result = read_number(field, within);
  } else if constexpr (std::is_same_v<Type, std::string>) {
    result = field.text();
  } else {
    result = Type(field.value());
  }
}

/// "int", "float", "bool", "str" or "any"; {list: T}, {map: T} or {optional: T}; or {record: name, members: {key: T}}.
template <typename Type>
Value type_of() {
  if constexpr (Record<Type>) {
    Value members = Value::map();
    const Type sample{};
    Type::fields(sample, [&]<typename Member, typename... Marks>(std::string_view key, const Member&, Marks...) {
      put_type(members, key, type_of<Member>(), kHas<IfAny, Marks...>);
    });
    return Value::map({{"record", short_name(typeid(Type))}, {"members", std::move(members)}});
  } else if constexpr (kIs<Type, std::optional>) {
    return Value::map({{"optional", type_of<typename Type::value_type>()}});
  } else if constexpr (NamedList<Type>) {
    return Value::map({{"map", type_of<typename Type::value_type::second_type>()}});
  } else if constexpr (kIs<Type, std::vector>) {
    return Value::map({{"list", type_of<typename Type::value_type>()}});
  } else {
    return std::is_same_v<Type, bool>          ? "bool"
           : std::is_integral_v<Type>          ? "int"
           : std::is_floating_point_v<Type>    ? "float"
           : std::is_same_v<Type, std::string> ? "str"
                                               : "any";
  }
}

}  // namespace record

template <Record Struct>
Value to_value(const Struct& given) {
  return record::write(given);
}

/// A key that is left out keeps its default, and one that the record lacks is an error.
template <Record Struct>
Struct read_record(const Field& field) {
  Struct result{};
  record::read(field, result);
  return result;
}

}  // namespace meshwright
