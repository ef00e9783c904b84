#include "cli/request.h"

#include <filesystem>

#include "model/base/text.h"
#include "model/job/job.h"

namespace meshwright::cli {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

Words::Words(const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    std::error_code ignored;
    const bool is_file = !is_override(word) || std::filesystem::is_regular_file(word, ignored);
    (is_file ? files : changes.overrides).push_back(word);
  }
}

api::JobSource job_source(const std::vector<std::string>& words) {
  const auto [files, changes] = Words(words);
  if (files.size() > 1)
    throw InputError("command line: '{}' is neither key=value nor the job file, which is '{}'", files[1], files[0]);
  return {files.empty() ? std::nullopt : std::optional(files.front()), changes};
}

api::Context terminal_context(Progress& line) {
  return {.progress = [&line](const api::Progress& progress) { line.show(progress.status); },
          .warn =
              [&line](const std::string& warning) {
                line.clear();
                fmt::print(stderr, "{}\n", printable(warning));
              }};
}

std::vector<Option> with_session_options(std::vector<Option> own) {
  constexpr auto kOne = Option::Takes::kOne;
  own.insert(
      own.begin(),
      {{"--backend", "auto (the default), cuda, cpu, or a plug-in's name", kOne, "NAME"},
       {"--iters", "Timed steps; 5 by default", kOne, "N"},
       {"--timeout", "End all ranks if one is silent, or none gets further, for this long; 60 s by default", kOne, "S"},
       {"--meet", "Under a launcher, where ranks find rank 0; else $MESHWRIGHT_MEET, else as the launcher says", kOne,
        "HOST:PORT|DIR"}});
  return own;
}

GentleInterrupt::GentleInterrupt() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, &before_);
}

GentleInterrupt::~GentleInterrupt() { sigaction(SIGINT, &before_, nullptr); }

CancelToken GentleInterrupt::token() { return CancelToken(interrupted); }

}  // namespace meshwright::cli
