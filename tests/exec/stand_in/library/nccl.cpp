#include <algorithm>
#include <list>
#include <map>
#include <thread>

#include "tests/exec/stand_in/library/gpu.h"
#include "tests/exec/stand_in/library/transfers.h"

using namespace stand_in;

struct ncclComm : Team {
  void fail(ncclResult_t error, const std::string& text) {
    cause = text;
    state = error;
  }

  Gpu& gpu = Gpu::current();
  std::atomic<ncclResult_t> state = ncclInProgress;
  std::string cause;
  bool blocking = false;
  bool finalized = false;
  std::set<std::pair<Kind, int>> used;  // each kind of collective, and each peer of a send or receive
  /// What a call left to NCCL's own thread. It happens only after the state has been asked for a few times.
  std::function<void()> unfinished;
  int polls_left = 0;
  cudaStream_t reserved = nullptr;
  std::jthread connector;  // last, so that it is joined first
};

namespace {

using Comm = std::shared_ptr<ncclComm>;

std::mutex mutex;
auto& live_comms = *new std::map<ncclComm_t, Comm>;
struct Launched {
  const ncclComm* comm;
  bool started = false;
};
/// By device, in issue order: the kernels that have not ended.
auto& in_flight = *new std::map<const Gpu*, std::list<Launched>>;
std::atomic<bool> any_op_issued = false;

thread_local struct {
  int depth = 0;
  Comm comm;
  cudaStream_t stream = nullptr;
  std::vector<Call> calls;
} group;

ncclResult_t call(const std::function<ncclResult_t()>& body) {
  ncclResult_t result = ncclInvalidUsage;
  attempt([&] { result = body(); });
  return result;
}

Comm find(ncclComm_t handle) {
  const std::lock_guard lock(mutex);
  require(live_comms.contains(handle), "the communicator was destroyed or aborted, or never made");
  return live_comms[handle];
}

Comm find_ready(ncclComm_t handle) {
  Comm comm = find(handle);
  require(comm->state != ncclInProgress, "a communicator was used before its last call had reached ncclSuccess");
  require(comm->state == ncclSuccess, "{}", comm->state == ncclSuccess ? "" : comm->cause);
  require(!comm->finalized, "a communicator was used after ncclCommFinalize");
  return comm;
}

void forget(ncclComm_t handle) {
  const std::lock_guard lock(mutex);
  live_comms.erase(handle);
}

ncclResult_t finish_later(ncclComm& comm, std::function<void()> rest) {
  comm.unfinished = std::move(rest);
  comm.polls_left = 2;
  return comm.state = ncclInProgress;
}

bool launches_are_ordered() {
  const char* asked = std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
  return setting("NCCL", 22809) >= 22600 && asked != nullptr && std::string_view(asked) == "1";
}

/// A place among a device's NCCL kernels. Those of one communicator run one at a time. Under the implicit launch order
/// each of the others starts only after the one before it has started, or, with a driver before CUDA 12.3 or no room on
/// the GPU, ended: then ranks that issue in different orders deadlock.
class Turn {
 public:
  explicit Turn(const ncclComm& comm) {
    const std::lock_guard lock(mutex);
    line_ = &in_flight[&comm.gpu];
    place_ = line_->insert(line_->end(), {&comm});
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    const std::lock_guard lock(mutex);
    line_->erase(place_);
  }

  bool take() const {
    const std::lock_guard lock(mutex);
    place_->started = std::all_of(line_->begin(), place_, [&](const Launched& earlier) {
      require(
          ordered_ || earlier.comm == place_->comm,
          "two communicators may run at once: order their streams, or set NCCL_LAUNCH_ORDER_IMPLICIT=1 (NCCL 2.26)");
      return earlier.comm != place_->comm && earlier.started && !serial_;
    });
    return place_->started;
  }

 private:
  bool ordered_ = launches_are_ordered();
  bool serial_ = setting("SERIAL", 0) != 0;
  std::list<Launched>* line_;
  std::list<Launched>::iterator place_;
};

// A kernel that has lost a peer never ends of itself: the error shows only in the communicator's state.
void run_kernel(ncclComm& comm, const Turn& turn, const std::vector<Call>& calls) {
  while (!comm.aborted && !turn.take()) comm.gpu.pause();
  comm.gpu.wake();
  try {
    if (!comm.aborted) connect_new_peers(comm, calls);
    if (!comm.aborted) run_calls(comm, calls);
    return;
  } catch (const PeerLost& error) {
    comm.fail(ncclRemoteError, error.what());
  }
  while (!comm.aborted) comm.gpu.pause();
}

/// The result expires when the kernel has ended.
std::weak_ptr<Turn> enqueue_kernel(const Comm& comm, const std::vector<Call>& calls, cudaStream_t stream) {
  const auto turn = std::make_shared<Turn>(*comm);
  comm->gpu.enqueue(stream, [comm, calls, turn] { run_kernel(*comm, *turn, calls); });
  return turn;
}

bool note_first_uses(ncclComm& comm, const std::vector<Call>& calls) {
  const std::size_t known = comm.used.size();
  for (const Call& call : calls) comm.used.emplace(call.kind, call.kind >= Kind::kSend ? call.peer : 0);
  any_op_issued = true;
  if (comm.used.size() > known) ++first_uses;
  return comm.used.size() > known;
}

ncclResult_t launch_group() {
  const Comm comm = std::move(group.comm);
  std::vector<Call> calls = std::exchange(group.calls, {});
  if (!comm) return ncclSuccess;
  require(&comm->gpu == &Gpu::current(), "the communicator is another device's");
  require_sound(*comm, calls);
  const bool connects = note_first_uses(*comm, calls);
  if (comm->blocking) {
    // A call that connects holds the host until the peers have made theirs.
    for (const auto kernel = enqueue_kernel(comm, calls, group.stream); connects && !kernel.expired();) {
      comm->gpu.wake();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return comm->aborted ? ncclRemoteError : ncclSuccess;
  }
  comm->gpu.reserve(group.stream, true);
  comm->reserved = group.stream;
  return finish_later(*comm, [handle = comm.get(), calls = std::move(calls)] {
    const Comm own = find(handle);
    own->gpu.reserve(own->reserved, false);
    enqueue_kernel(own, calls, std::exchange(own->reserved, nullptr));
  });
}

ncclResult_t add(const Call& added, ncclComm_t handle, cudaStream_t stream) {
  return call([&] {
    const Comm comm = find_ready(handle);
    require(!group.comm || (group.comm == comm && group.stream == stream),
            "it plays one communicator and stream a group");
    group.comm = comm;
    group.stream = stream;
    group.calls.push_back(added);
    return group.depth > 0 ? ncclSuccess : launch_group();
  });
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote error" : "invalid usage";
}
const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_message().c_str(); }

ncclResult_t ncclGetVersion(int* version) {
  *version = static_cast<int>(setting("NCCL", 22809));
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return call([&] {
    *id = make_id();
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* handle, int size, ncclUniqueId id, int rank) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  return ncclCommInitRankConfig(handle, size, id, rank, &config);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
  return call([&] {
    require(config->magic == ncclConfig_t(NCCL_CONFIG_INITIALIZER).magic, "the config was not initialised");
    while (size == setting("HANG", 0)) std::this_thread::sleep_for(std::chrono::hours(1));
    const char* forced = std::getenv("NCCL_COMM_BLOCKING");
    const bool blocking = forced != nullptr ? std::string_view(forced) != "0" : config->blocking != 0;
    const long long version = setting("NCCL", 22809);
    require(blocking || !any_op_issued || version < 22300 || version >= 22602,
            "NCCL 2.23 to 2.25 crash when a non-blocking communicator is made after an op");
    require(group.depth == 0, "a communicator was created inside a group");
    require(rank >= 0 && rank < size, "rank {} is not in a communicator of {}", rank, size);
    const auto comm = std::make_shared<ncclComm>();
    comm->rank = rank;
    comm->size = size;
    comm->blocking = blocking;
    comm->connector = std::jthread([&own = *comm, id] {
      try {
        own.links = connect_members(id, own.rank, own.size, own.gpu.number(), own.aborted);
        own.state = ncclSuccess;
      } catch (const meshwright::RunError& error) {
        own.fail(dynamic_cast<const PeerLost*>(&error) != nullptr ? ncclRemoteError : ncclInvalidUsage, error.what());
      }
    });
    if (blocking) {
      comm->connector.join();
      last_message() = comm->cause;
      if (comm->state != ncclSuccess) return comm->state.load();
    }
    const std::lock_guard lock(mutex);
    *handle = comm.get();
    live_comms[*handle] = comm;
    return blocking ? ncclSuccess : ncclInProgress;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  return call([&] {
    const Comm comm = find(handle);
    if (comm->unfinished && --comm->polls_left == 0) {
      std::exchange(comm->unfinished, nullptr)();
      ncclResult_t expected = ncclInProgress;
      comm->state.compare_exchange_strong(expected, ncclSuccess);
    }
    *state = comm->state;
    if (*state != ncclSuccess && *state != ncclInProgress) last_message() = comm->cause;
    return ncclSuccess;
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  return call([&] {
    const Comm comm = find_ready(handle);
    comm->finalized = true;
    return comm->blocking ? ncclSuccess : finish_later(*comm, [] {});
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return call([&] {
    const Comm comm = find(handle);
    require((comm->finalized || comm->blocking) && comm->state == ncclSuccess,
            "a communicator was destroyed before it was finalized");
    forget(handle);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  return call([&] {
    const Comm comm = find(handle);
    forget(handle);
    if (comm->reserved != nullptr) comm->gpu.reserve(comm->reserved, false);
    comm->aborted = true;
    comm->gpu.wake();
    return ncclSuccess;
  });
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return call([] {
    require(group.depth > 0, "ncclGroupEnd has no ncclGroupStart");
    return --group.depth > 0 ? ncclSuccess : launch_group();
  });
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                           ncclComm_t comm, cudaStream_t stream) {
  return add({Kind::kAllReduce, from, to, count, type, reduction}, comm, stream);
}

ncclResult_t ncclReduce(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return add({Kind::kReduce, from, to, count, type, reduction, root}, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* from, void* to, std::size_t part, ncclDataType_t type, ncclRedOp_t reduction,
                               ncclComm_t comm, cudaStream_t stream) {
  return add({Kind::kReduceScatter, from, to, part, type, reduction}, comm, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, std::size_t part, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return add({Kind::kAllGather, from, to, part, type}, comm, stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, std::size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return add({Kind::kBroadcast, from, to, count, type, ncclSum, root}, comm, stream);
}

ncclResult_t ncclSend(const void* from, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add({Kind::kSend, from, nullptr, count, type, ncclSum, peer}, comm, stream);
}

ncclResult_t ncclRecv(void* to, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add({Kind::kReceive, nullptr, to, count, type, ncclSum, peer}, comm, stream);
}
