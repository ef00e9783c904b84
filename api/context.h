#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/base/record.h"

/// Everything that a user can ask for. Each function takes a request and gives a result, both records, and throws
/// InputError, RunError or Cancelled. None ends the process. docs/architecture.md says how to add one.
namespace meshwright::api {

struct Progress {
  std::string status;
  /// Both are 0 where the work has no measure.
  std::int64_t done = 0;
  std::int64_t total = 0;
};

/// How a caller follows long work, and stops it. Calls may come from any thread, one at a time.
struct Context {
  CancelToken cancel;
  std::function<void(const Progress&)> progress = [](const Progress&) {};
  /// A line that the user should see at once, and that is no part of the result.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

/// Errors name a request's member as the command line does: --compute.
[[noreturn]] void refuse_option(const std::string& option, const std::string& cause);
/// The index of `given` among `names`.
std::size_t option_choice(const std::string& option, const std::string& given, const std::vector<std::string>& names);

}  // namespace meshwright::api
