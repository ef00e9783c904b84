#include "python/native/values.h"

namespace meshwright::python {
namespace {

namespace nb = nanobind;

nb::object checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

std::string text_of(nb::handle object) {
  const auto bytes =
      nb::borrow<nb::bytes>(checked(PyUnicode_AsEncodedString(object.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

}  // namespace

Value from_python(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
  if (std::int64_t whole = 0; nb::isinstance<nb::int_>(object) && nb::try_cast(object, whole)) return whole;
  if (nb::isinstance<nb::str>(object)) return text_of(object);
  if (nb::isinstance<nb::list>(object)) {
    Value list = Value::list();
    for (const nb::handle item : object) list.push(from_python(item));
    return list;
  }
  if (nb::isinstance<nb::dict>(object)) {
    Value map = Value::map();
    for (const auto [key, item] : nb::borrow<nb::dict>(object)) map.append(text_of(key), from_python(item));
    return map;
  }
  return nb::cast<double>(nb::float_(object));
}

nb::object python_text(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

nb::object to_python(const Value& value) {
  switch (value.type()) {
    case Value::Type::kNull:
      return nb::none();
    case Value::Type::kBool:
      return nb::bool_(value.flag());
    case Value::Type::kInteger:
      return nb::int_(value.integer());
    case Value::Type::kNumber:
      return nb::float_(value.number());
    case Value::Type::kText:
      return python_text(value.text());
    case Value::Type::kList: {
      nb::list list;
      for (const Value& item : value.items()) list.append(to_python(item));
      return list;
    }
    case Value::Type::kMap:
      break;
  }
  nb::dict map;
  for (std::size_t i = 0; i < value.size(); ++i) map[python_text(value.keys()[i])] = to_python(value.items()[i]);
  return map;
}

}  // namespace meshwright::python
