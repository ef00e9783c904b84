#pragma once

#include <nccl.h>

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "exec/backend.h"
#include "exec/cuda/check.h"

namespace meshwright::cuda {

/// A context's NCCL communicators, from creation to the end. Only abort() may be called from another thread.
///
/// They are blocking, as in nccl-tests: a non-blocking one starts and joins a thread for every op, and NCCL 2.23 to
/// 2.25 crash if one is made after any op. So creation and the end, which wait for peers, run on a thread that can be
/// left behind at the limit, and an op that is held up needs an abort to return.
class NcclSession {
 public:
  NcclSession(int gpu, Clock::duration limit) : gpu_(gpu), limit_(limit) {}

  ncclComm_t join(const MwMeeting& meeting);
  /// Makes the calls as one group, and returns once NCCL has put them on their stream. `calls` stops at a failure.
  void issue(std::string_view doing, const std::function<ncclResult_t()>& calls);
  /// Throws if a communicator has met an error.
  void poll();
  /// The orderly end, with nothing in flight.
  void finish();
  void abort(const std::string& cause);

 private:
  void require_running();
  std::unique_lock<std::timed_mutex> enter();
  void within_limit(std::string_view doing, std::function<void()> work) const;

  int gpu_;
  Clock::duration limit_;
  std::timed_mutex inside_;        // held during a call on a communicator
  std::mutex mutex_;               // for the two below, and never held during a call
  std::vector<ncclComm_t> comms_;  // in order of creation
  std::string abort_cause_;
};

inline bool failed(ncclResult_t result) { return result != ncclSuccess; }

}  // namespace meshwright::cuda
