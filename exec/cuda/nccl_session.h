#pragma once

#include <nccl.h>

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "exec/backend.h"
#include "exec/cuda/check.h"

namespace meshwright::cuda {

/// A context's NCCL communicators, from creation to the end. They are non-blocking, and no wait outlasts the limit.
/// Only abort() may be called from another thread.
class NcclSession {
 public:
  NcclSession(int gpu, Clock::duration limit) : gpu_(gpu), limit_(limit) {}

  ncclComm_t join(const MwMeeting& meeting);
  /// Makes the calls as one group, and returns once NCCL has put them on their stream. `calls` stops at a failure.
  void issue(ncclComm_t comm, std::string_view doing, const std::function<ncclResult_t()>& calls);
  /// Throws if a communicator has met an error.
  void poll();
  /// The orderly end, with nothing in flight.
  void finish();
  void abort(const std::string& cause);

 private:
  /// NCCL may be aborted only while no other thread is inside it.
  std::unique_lock<std::mutex> enter();
  bool is_ready(ncclComm_t comm, std::string_view doing);
  void await(ncclComm_t comm, std::string_view doing);

  int gpu_;
  Clock::duration limit_;
  std::mutex mutex_;
  std::vector<ncclComm_t> comms_;  // in order of creation
  std::string abort_cause_;
};

inline bool failed(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }

}  // namespace meshwright::cuda
