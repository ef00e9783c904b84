#include "exec/cuda/nccl_session.h"

#include <future>
#include <utility>

namespace meshwright::cuda {
namespace {

/// For a call that is not stuck to return.
constexpr std::chrono::milliseconds kGrace(200);

void check_nccl(ncclResult_t result, std::string_view doing) {
  if (!failed(result)) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  throw RunError("NCCL failed while {}: {}{}{}", doing, ncclGetErrorString(result), detail.empty() ? "" : ": ", detail);
}

}  // namespace

void NcclSession::require_running() {
  const std::lock_guard lock(mutex_);
  if (!abort_cause_.empty()) throw RunError(abort_cause_);
}

std::unique_lock<std::timed_mutex> NcclSession::enter() {
  std::unique_lock inside(inside_);
  require_running();
  return inside;
}

void NcclSession::within_limit(std::string_view doing, std::function<void()> work) const {
  std::packaged_task<void()> task([gpu = gpu_, work = std::move(work)] {
    check(cudaSetDevice(gpu), "selecting the GPU");
    work();
  });
  std::future<void> done = task.get_future();
  std::thread thread(std::move(task));
  if (done.wait_for(limit_) == std::future_status::ready) {
    thread.join();
    return done.get();
  }
  thread.detach();
  throw RunError("NCCL waited {:g} s for its peers while {}", std::chrono::duration<double>(limit_).count(), doing);
}

ncclComm_t NcclSession::join(const MwMeeting& meeting) {
  static constexpr std::string_view kDoing = "creating a communicator";
  require_running();
  ncclUniqueId mine{};
  if (meeting.position == 0) check_nccl(ncclGetUniqueId(&mine), kDoing);
  std::vector<ncclUniqueId> ids(meeting.size);
  if (meeting.all_gather(meeting.runtime, &mine, sizeof mine, ids.data()) != MW_OK) {
    throw RunError("the members of a communicator did not meet");
  }
  const auto comm = std::make_shared<ncclComm_t>();
  within_limit(kDoing, [comm, size = meeting.size, id = ids.front(), position = meeting.position] {
    check_nccl(ncclCommInitRank(comm.get(), size, id, position), kDoing);
  });
  const std::lock_guard lock(mutex_);
  return comms_.emplace_back(*comm);
}

void NcclSession::issue(std::string_view doing, const std::function<ncclResult_t()>& calls) {
  const auto inside = enter();
  check_nccl(ncclGroupStart(), doing);
  const ncclResult_t added = calls();
  const ncclResult_t end = ncclGroupEnd();
  require_running();
  check_nccl(failed(added) ? added : end, doing);
}

void NcclSession::poll() {
  const auto inside = enter();
  std::unique_lock lock(mutex_);
  const std::vector<ncclComm_t> comms = comms_;
  lock.unlock();
  for (ncclComm_t comm : comms) {
    ncclResult_t state = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(comm, &state), "communicating");
    check_nccl(state, "communicating");
  }
}

void NcclSession::finish() {
  static constexpr std::string_view kDoing = "closing a communicator";
  std::unique_lock lock(mutex_);
  const std::vector<ncclComm_t> comms = std::exchange(comms_, {});
  lock.unlock();
  within_limit(kDoing, [comms] {
    for (ncclComm_t comm : comms) check_nccl(ncclCommDestroy(comm), kDoing);
  });
}

// NCCL wants no other thread inside it, but a call that is stuck returns only when it sees the abort. All are aborted
// at once: an abort frees memory, which waits for the kernels of the communicators that are not yet aborted.
void NcclSession::abort(const std::string& cause) {
  std::unique_lock lock(mutex_);
  if (abort_cause_.empty()) abort_cause_ = cause;
  const std::vector<ncclComm_t> comms = std::exchange(comms_, {});
  lock.unlock();
  const std::unique_lock inside(inside_, std::chrono::system_clock::now() + kGrace);
  std::vector<std::jthread> threads;
  for (ncclComm_t comm : comms) {
    threads.emplace_back([this, comm] {
      cudaSetDevice(gpu_);
      ncclCommAbort(comm);
    });
  }
}

}  // namespace meshwright::cuda
