#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "exec/launch/socket.h"

namespace meshwright {

inline constexpr const char* kRankProgram = "meshwright-rank";

/// lib/meshwright beside the folder of the program or library that holds this code: it holds the back ends and the
/// program that ranks run.
std::string library_folder();
/// Empty if it is not set.
std::string environment(const char* name);

/// A process that never outlives this object, nor the thread that made it. It ignores Ctrl-C, which is its parent's
/// to answer, and what it prints goes to standard error.
class Child {
 public:
  /// `socket` becomes the child's standard input.
  Child(std::vector<std::string> command, const Descriptor& socket);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// How it ended, such as "was killed by signal 9 (Killed)"; nothing if it still runs after that long.
  std::optional<std::string> ending(Clock::duration patience);
  bool is_stopped() const;
  void kill();

 private:
  pid_t id_ = 0;
  std::optional<int> status_;
};

/// While one exists, SIGINT, SIGTERM and SIGHUP are noted instead of ending the process.
class Interrupts {
 public:
  Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts();

  /// From now on signals stay with a host, such as Python, that answers them and cancels.
  static void leave_to_host();
  /// "interrupted by Ctrl-C" and the like, once a signal has come.
  static std::optional<std::string> cause();
};

}  // namespace meshwright
