#include "tests/exec/conformance/ranks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

struct Gathering {
  std::string prefix;
  int position, size;
  int round = 0;

  std::string path(int member) const { return fmt::format("{}-{}-{}", prefix, round, member); }
};

MwStatus gather_through_files(void* runtime, const void* mine, std::int64_t bytes, void* all) {
  Gathering& gathering = *static_cast<Gathering*>(runtime);
  ++gathering.round;
  const std::string own = gathering.path(gathering.position);
  std::ofstream(own + ".part", std::ios::binary).write(static_cast<const char*>(mine), bytes);
  std::filesystem::rename(own + ".part", own);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  for (int member = 0; member < gathering.size; ++member) {
    while (!std::ifstream(gathering.path(member), std::ios::binary)
                .read(static_cast<char*>(all) + member * bytes, bytes)) {
      if (std::chrono::steady_clock::now() > deadline) return MW_ERROR;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
  return MW_OK;
}

pid_t start_rank(int rank, const std::string& folder) {
  const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::string filter = fmt::format("--gtest_filter={}.{}", test.test_suite_name(), test.name());
  std::string brief = "--gtest_brief=1";
  std::string place = fmt::format("CONFORMANCE_RANK={} {}", rank, folder);
  char* const arguments[] = {program.data(), filter.data(), brief.data(), nullptr};
  std::vector<char*> environment{place.data()};
  for (char** variable = environ; *variable != nullptr; ++variable) environment.push_back(*variable);
  environment.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 1, fmt::format("{}/log{}", folder, rank).c_str(), O_WRONLY | O_CREAT,
                                   0600);
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, nullptr, arguments, environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "starting a rank");
  return child;
}

}  // namespace

Rank::Rank(int rank, int ranks, double timeout_s, std::string folder)
    : Rig(rank, ranks, timeout_s), number(rank), folder_(std::move(folder)) {}

MwCommunicator* Rank::join(const std::vector<std::int32_t>& members) {
  const auto position = static_cast<int>(std::find(members.begin(), members.end(), number) - members.begin());
  Gathering gathering{fmt::format("{}/{}", folder_, meetings_++), position, static_cast<int>(members.size())};
  if (position == gathering.size) return nullptr;
  const MwMeeting meeting{members.data(), gathering.size, position, gather_through_files, &gathering};
  MwCommunicator* communicator = nullptr;
  must(backend.create_communicator(context, &meeting, &communicator));
  return communicator;
}

void on_ranks(int ranks, const std::function<void(Rank&)>& body, double timeout_s) {
  if (const char* place = std::getenv("CONFORMANCE_RANK")) {
    alarm(600);  // so that a back end that hangs fails
    Rank rank(std::atoi(place), ranks, timeout_s, std::strchr(place, ' ') + 1);
    return body(rank);
  }
  const TemporaryFolder folder;
  std::vector<pid_t> children;
  for (int rank = 0; rank < ranks; ++rank) children.push_back(start_rank(rank, folder.path()));
  for (int rank = 0; rank < ranks; ++rank) {
    int status = -1;
    waitpid(children[rank], &status, 0);
    EXPECT_EQ(status, 0) << "rank " << rank << ":\n" << std::ifstream(folder / fmt::format("log{}", rank)).rdbuf();
  }
}

}  // namespace meshwright::testing
