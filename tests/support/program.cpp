#include "tests/support/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "model/base/document.h"
#include "model/base/error.h"
#include "model/base/files.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {

Value Finished::json() const { return parse_json(out, {.name = "output"}); }

std::string built(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / name;
}

Finished run_meshwright(const std::vector<std::string>& arguments, const std::string& input,
                        const std::vector<std::string>& environment) {
  const TemporaryFolder folder;
  std::vector<std::string> words = {"env", "-u", "MESHWRIGHT_DB", "XDG_DATA_HOME=" + folder.path()};
  words.insert(words.end(), environment.begin(), environment.end());
  words.push_back(built("bin/meshwright"));
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  const std::string in = folder.write("in", input), out = folder / "out", err = folder / "err";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, in.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int error = posix_spawnp(&child, "env", &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  if (error != 0 || waitpid(child, &status, 0) != child) throw RunError("cannot start meshwright");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(out), read_file(err)};
}

}  // namespace meshwright::testing
