#pragma once

#include "model/base/error.h"

namespace meshwright {

/// Text that does not parse, with its line for an editor to mark.
class SyntaxError : public InputError {
 public:
  SyntaxError(const std::string& file, int at_line, std::string why)
      : InputError("{}:{}: {}", file, at_line, why), line(at_line), cause(std::move(why)) {}

  int line;
  std::string cause;
};

}  // namespace meshwright
