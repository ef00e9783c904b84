#include "tests/exec/runtime/background.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

#include "model/base/error.h"
#include "model/base/files.h"
#include "model/base/text.h"

namespace meshwright::testing {
namespace {

using namespace std::chrono_literals;

std::string first_line(const std::filesystem::path& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Background::Background(const Words& command) : terminal_(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK)) {
  if (!terminal_ || unlockpt(terminal_.number()) != 0) throw RunError("cannot open a terminal");
  Words words = Words{"env", "TERM=xterm", "MESHWRIGHT_DB=" + folder_ / "runs.db"} + command;
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, (folder_ / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, ptsname(terminal_.number()), O_WRONLY | O_NOCTTY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&id_, "env", &files, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw RunError("cannot start {}", join(command, " "));
}

// The leader is not reaped until now, so its number cannot have passed to another group.
Background::~Background() {
  kill(-id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

bool Background::keep_listening(Clock::time_point deadline) {
  siginfo_t ended{};
  if (waitid(P_PID, id_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == id_) {
    status_ = ended.si_status + (ended.si_code == CLD_EXITED ? 0 : 128);
  }
  std::this_thread::sleep_for(5ms);
  char block[4096];
  for (ssize_t count = 0; (count = read(terminal_.number(), block, sizeof block)) > 0;) err_.append(block, count);
  return !status_ && Clock::now() < deadline;
}

bool Background::wait_for(const std::string& text) {
  const Clock::time_point deadline = Clock::now() + 60s;
  while (err_.find(text) == std::string::npos && keep_listening(deadline)) {
  }
  return err_.find(text) != std::string::npos;
}

Finished Background::finish() {
  const Clock::time_point deadline = Clock::now() + 60s;
  while (keep_listening(deadline)) {
  }
  std::erase(err_, '\r');
  return {status_.value_or(-1), read_file(folder_ / "out"), err_};
}

std::vector<std::pair<pid_t, std::string>> Background::processes() const {
  std::vector<std::pair<pid_t, std::string>> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto process = parse_integer(entry.path().filename().string());
    if (!process || getpgid(static_cast<pid_t>(*process)) != id_) continue;
    std::string command = first_line(entry.path() / "cmdline");  // empty once the process has died
    std::replace(command.begin(), command.end(), '\0', ' ');
    if (!command.empty()) found.emplace_back(*process, command);
  }
  return found;
}

pid_t Background::rank_process(int rank) const {
  for (const auto& [process, command] : processes()) {
    if (command.find(fmt::format("meshwright-rank {} ", rank)) != std::string::npos) return process;
  }
  throw RunError("rank {} has no process", rank);
}

bool Background::leaves_nothing() const {
  const Clock::time_point deadline = Clock::now() + 5s;
  while (!processes().empty() && Clock::now() < deadline) std::this_thread::sleep_for(10ms);
  return processes().empty();
}

int free_port() { return own_end(listen_on({"127.0.0.1", 0})).port; }

}  // namespace meshwright::testing
