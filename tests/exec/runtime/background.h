#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "exec/launch/socket.h"
#include "tests/support/program.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

/// A command that runs beside the test, in a process group of its own that ends with this object. Its standard error
/// is a terminal, so progress shows at once.
class Background {
 public:
  /// The command may start with NAME=value.
  explicit Background(const Words& command);
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background();

  pid_t id() const { return id_; }
  /// False if the command ends, or a minute passes, before standard error has shown this.
  bool wait_for(const std::string& text);
  /// The status is -1 if it still runs after a minute.
  Finished finish();

  /// The live processes of its group, with their command lines.
  std::vector<std::pair<pid_t, std::string>> processes() const;
  /// The process that meshwright started for a rank. Throws if there is none.
  pid_t rank_process(int rank) const;
  /// Whether the group empties within a few seconds.
  bool leaves_nothing() const;

 private:
  bool keep_listening(Clock::time_point deadline);

  TemporaryFolder folder_;
  Descriptor terminal_;
  pid_t id_ = 0;
  std::optional<int> status_;
  std::string err_;
};

/// A loopback port that was free a moment ago.
int free_port();

}  // namespace meshwright::testing
