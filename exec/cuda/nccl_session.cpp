#include "exec/cuda/nccl_session.h"

#include <utility>

namespace meshwright::cuda {
namespace {

void check_nccl(ncclResult_t result, std::string_view doing) {
  if (!failed(result)) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  throw RunError("NCCL failed while {}: {}{}{}", doing, ncclGetErrorString(result), detail.empty() ? "" : ": ", detail);
}

}  // namespace

std::unique_lock<std::mutex> NcclSession::enter() {
  std::unique_lock lock(mutex_);
  if (!abort_cause_.empty()) throw RunError(abort_cause_);
  return lock;
}

bool NcclSession::is_ready(ncclComm_t comm, std::string_view doing) {
  const auto lock = enter();
  ncclResult_t state = ncclSuccess;
  check_nccl(ncclCommGetAsyncError(comm, &state), doing);
  check_nccl(state, doing);
  return state == ncclSuccess;
}

void NcclSession::await(ncclComm_t comm, std::string_view doing) {
  if (poll_for(limit_, [&] { return is_ready(comm, doing); })) return;
  throw RunError("NCCL waited {:g} s for its peers while {}", std::chrono::duration<double>(limit_).count(), doing);
}

ncclComm_t NcclSession::join(const MwMeeting& meeting) {
  constexpr std::string_view kDoing = "creating a communicator";
  ncclUniqueId mine{};
  if (meeting.position == 0) check_nccl(ncclGetUniqueId(&mine), kDoing);
  std::vector<ncclUniqueId> ids(meeting.size);
  if (meeting.all_gather(meeting.runtime, &mine, sizeof mine, ids.data()) != MW_OK) {
    throw RunError("the members of a communicator did not meet");
  }
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t comm = nullptr;
  {
    const auto lock = enter();
    check_nccl(ncclCommInitRankConfig(&comm, meeting.size, ids.front(), meeting.position, &config), kDoing);
    comms_.push_back(comm);
  }
  await(comm, kDoing);
  return comm;
}

void NcclSession::issue(ncclComm_t comm, std::string_view doing, const std::function<ncclResult_t()>& calls) {
  {
    const auto lock = enter();
    check_nccl(ncclGroupStart(), doing);
    const ncclResult_t inside = calls();
    const ncclResult_t end = ncclGroupEnd();
    check_nccl(failed(inside) ? inside : end, doing);
  }
  await(comm, doing);
}

void NcclSession::poll() {
  std::unique_lock lock = enter();
  const std::vector<ncclComm_t> comms = comms_;
  lock.unlock();
  for (ncclComm_t comm : comms) is_ready(comm, "communicating");
}

void NcclSession::finish() {
  constexpr std::string_view kDoing = "closing a communicator";
  std::unique_lock lock(mutex_);
  while (!comms_.empty()) {
    ncclComm_t comm = comms_.front();
    check_nccl(ncclCommFinalize(comm), kDoing);
    lock.unlock();
    await(comm, kDoing);
    lock = enter();
    comms_.erase(comms_.begin());
    check_nccl(ncclCommDestroy(comm), kDoing);
  }
}

// All at once: an abort frees memory, which waits for the kernels of the communicators that are not yet aborted.
void NcclSession::abort(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (abort_cause_.empty()) abort_cause_ = cause;
  std::vector<std::jthread> threads;
  for (ncclComm_t comm : std::exchange(comms_, {})) {
    threads.emplace_back([this, comm] {
      cudaSetDevice(gpu_);
      ncclCommAbort(comm);
    });
  }
}

}  // namespace meshwright::cuda
