#include "exec/launch/process.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <thread>

#include "model/base/error.h"

namespace meshwright {
namespace {

constexpr std::array kInterrupts = {SIGINT, SIGTERM, SIGHUP};

std::atomic<int> noted_signal = 0;
std::mutex handlers_mutex;
int handler_users = 0;
std::array<struct sigaction, kInterrupts.size()> earlier_handlers;

// Only calls that are safe between fork and exec.
[[noreturn]] void become(char** arguments, int socket, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  signal(SIGINT, SIG_IGN);
  if (getppid() == parent && dup2(socket, STDIN_FILENO) >= 0) {
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execv(arguments[0], arguments);
  }
  _exit(127);
}

}  // namespace

std::string library_folder() {
  Dl_info symbol{};
  link_map* object = nullptr;
  dladdr1(&noted_signal, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool in_library = object != nullptr && object->l_name[0] != 0;
  const std::filesystem::path program =
      in_library ? std::filesystem::absolute(object->l_name) : std::filesystem::read_symlink("/proc/self/exe");
  if (program.filename() == kRankProgram) return program.parent_path();
  return program.parent_path().parent_path() / "lib" / "meshwright";
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Child::Child(std::vector<std::string> command, const Descriptor& socket) {
  if (access(command[0].c_str(), X_OK) != 0) throw RunError("cannot run {}: {}", command[0], std::strerror(errno));
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  // Whoever started this program may have told the kernel to discard its children's statuses.
  signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ < 0) throw RunError("cannot start a process: {}", std::strerror(errno));
  if (id_ == 0) become(arguments.data(), socket.number(), parent);
}

Child::~Child() {
  kill();
  ending(std::chrono::seconds(10));
}

void Child::kill() {
  if (!status_) ::kill(id_, SIGKILL);
}

std::optional<std::string> Child::ending(Clock::duration patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  while (!status_) {
    int status = 0;
    if (waitpid(id_, &status, WNOHANG) != 0) {
      status_ = status;
    } else if (Clock::now() >= deadline) {
      return std::nullopt;
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  if (WIFEXITED(*status_)) return fmt::format("exited with status {}", WEXITSTATUS(*status_));
  const int number = WTERMSIG(*status_);
  return fmt::format("was killed by signal {} ({})", number,
                     number == SIGKILL ? "by hand, or by the kernel for want of memory" : strsignal(number));
}

bool Child::is_stopped() const {
  siginfo_t found{};
  return !status_ && waitid(P_PID, id_, &found, WSTOPPED | WNOHANG | WNOWAIT) == 0 && found.si_pid == id_;
}

Interrupts::Interrupts() {
  const std::lock_guard lock(handlers_mutex);
  if (handler_users++ > 0) return;
  struct sigaction noting {};
  noting.sa_handler = [](int number) { noted_signal = number; };
  noting.sa_flags = SA_RESTART;
  for (std::size_t i = 0; i < kInterrupts.size(); ++i) {
    sigaction(kInterrupts[i], nullptr, &earlier_handlers[i]);
    // nohup is obeyed. A shell also has its background jobs ignore SIGINT, but one that is sent to them is meant.
    if (kInterrupts[i] != SIGHUP || earlier_handlers[i].sa_handler != SIG_IGN)
      sigaction(kInterrupts[i], &noting, nullptr);
  }
}

Interrupts::~Interrupts() {
  const std::lock_guard lock(handlers_mutex);
  if (--handler_users > 0) return;
  for (std::size_t i = 0; i < kInterrupts.size(); ++i) sigaction(kInterrupts[i], &earlier_handlers[i], nullptr);
}

void Interrupts::leave_to_host() {
  const std::lock_guard lock(handlers_mutex);
  ++handler_users;  // a user that never ends, and installed nothing
}

std::optional<std::string> Interrupts::cause() {
  const int number = noted_signal;
  if (number == 0) return std::nullopt;
  return number == SIGINT ? "interrupted by Ctrl-C"
                          : fmt::format("interrupted by signal {} ({})", number, strsignal(number));
}

}  // namespace meshwright
