#pragma once

#include "model/base/error.h"

namespace meshwright {

/// The input is sound, but larger than a stated limit allows.
class LimitError : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace meshwright
