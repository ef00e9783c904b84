#pragma once

#include <algorithm>
#include <csignal>

#include "api/job.h"
#include "cli/command.h"
#include "cli/terminal.h"

/// From what the user typed to a request of api/.
namespace meshwright::cli {

/// Each member `foo_bar` of the request comes from the option --foo-bar. The words are the caller's to read.
template <Record Request>
Request request_from_options(const Arguments& arguments) {
  Request request;
  record::read_members(
      [&](std::string_view key) {
        std::string option = fmt::format("--{}", key);
        std::ranges::replace(option, '_', '-');
        return arguments[option];
      },
      request);
  return request;
}

/// Words, parted into key=value and the rest. A file that exists may have a = in its name.
struct Words {
  explicit Words(const std::vector<std::string>& words);

  std::vector<std::string> files;
  api::Changes changes;
};

/// What the words [JOB] [key=value ...] stand for.
api::JobSource job_source(const std::vector<std::string>& words);

template <Record Request>
Request job_request(const Arguments& arguments) {
  auto request = request_from_options<Request>(arguments);
  request.job = job_source(arguments.words);
  return request;
}

/// Shows progress and warnings on standard error. `line` must outlive it.
api::Context terminal_context(Progress& line);

/// `own`, and the options of api::Execution.
std::vector<Option> with_session_options(std::vector<Option> own);

/// While it lives, the first Ctrl-C only cancels its token.
class GentleInterrupt {
 public:
  GentleInterrupt();
  GentleInterrupt(const GentleInterrupt&) = delete;
  GentleInterrupt& operator=(const GentleInterrupt&) = delete;
  ~GentleInterrupt();

  static CancelToken token();

 private:
  struct sigaction before_ {};
};

}  // namespace meshwright::cli
