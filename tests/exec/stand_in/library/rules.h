#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "model/base/error.h"

namespace stand_in {

/// The caller did what the documentation forbids, or what the stand-in does not play.
struct Violation : meshwright::RunError {
  using RunError::RunError;
};

template <class... Values>
void require(bool holds, fmt::format_string<Values...> otherwise, Values&&... values) {
  if (!holds) throw Violation("stand-in: " + fmt::format(otherwise, std::forward<Values>(values)...));
}

/// Runs the body of a call. If it throws, the result is false, and the text becomes this thread's last_message().
bool attempt(const std::function<void()>& body);
std::string& last_message();

/// MESHWRIGHT_STAND_IN_<name>.
long long setting(const std::string& name, long long otherwise);

/// Counts what is slow only the first time: a connection, or the start of cuBLAS. None may fall between timed events.
extern std::atomic<int> first_uses;

/// Set while a host function runs, as it may make no call.
extern thread_local bool in_host_function;

}  // namespace stand_in
