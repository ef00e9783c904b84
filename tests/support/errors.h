#pragma once

#include <gmock/gmock.h>

#include <string>

#include "model/base/error.h"

namespace meshwright::testing {

/// The message of the `Error` that `action` throws, or a text that says that it threw none.
template <typename Error = InputError, typename Action>
std::string error_of(Action&& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

template <typename... Parts>
auto Mentions(const Parts&... parts) {
  return ::testing::AllOf(::testing::HasSubstr(parts)...);
}

}  // namespace meshwright::testing
