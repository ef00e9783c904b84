#pragma once

#include <functional>
#include <string>
#include <vector>

#include "api/context.h"

namespace meshwright::python {

/// A result's keys, and its words if the command line has any to share.
struct Answer {
  Value keys;
  std::string text;
};

/// A function of api/ that takes and gives documents. Its records' fields are all that Python knows of it.
struct Request {
  std::string name;
  std::function<Answer(const Value& request, const api::Context& context)> answer;
  /// As record::type_of gives them.
  Value request_type;
  Value result_type;
};

const std::vector<Request>& requests();

}  // namespace meshwright::python
