#pragma once

#include <nanobind/nanobind.h>

#include "model/base/value.h"

namespace meshwright::python {

/// From None, bool, int, float, str, list and dict, which is all that meshwright._documents.plain gives.
Value from_python(nanobind::handle object);
nanobind::object to_python(const Value& value);
/// Bytes that are not UTF-8, as a file's name may have, survive the round trip.
nanobind::object python_text(std::string_view text);

}  // namespace meshwright::python
