#include "tests/exec/stand_in/library/rules.h"

#include <cstdlib>

namespace stand_in {

std::atomic<int> first_uses = 0;
thread_local bool in_host_function = false;

std::string& last_message() {
  thread_local std::string message;
  return message;
}

bool attempt(const std::function<void()>& body) {
  try {
    require(!in_host_function, "a host function called CUDA");
    body();
    return true;
  } catch (const meshwright::RunError& error) {
    last_message() = error.what();
    return false;
  }
}

long long setting(const std::string& name, long long otherwise) {
  const char* text = std::getenv(("MESHWRIGHT_STAND_IN_" + name).c_str());
  return text != nullptr ? std::atoll(text) : otherwise;
}

}  // namespace stand_in
