#pragma once

#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <vector>

#include "exec/launch/peers.h"
#include "exec/runtime/backends.h"
#include "model/plan/plan.h"

namespace meshwright {

/// An open back end on one rank. Its streams, events and communicators serve one plan after another.
class BackendContext {
 public:
  BackendContext(const BackendLibrary& library, const MwContextOptions& options, RankLine& peers);
  BackendContext(const BackendContext&) = delete;
  BackendContext& operator=(const BackendContext&) = delete;
  /// Aborts, unless it was closed.
  ~BackendContext();

  /// Calls an entry of the back end with this context. Throws RunError with the back end's cause.
  template <typename Entry, typename... Arguments>
  void call(Entry MwBackend::*entry, Arguments... arguments) const {
    require((calls_.*entry)(context_, arguments...));
  }
  const MwBackend& calls() const { return calls_; }
  RankLine& peers() const { return peers_; }
  std::int64_t received_bytes() const { return calls_.received_bytes(context_); }
  bool has_completed(MwEvent* event, Clock::duration patience = {}) const;

  std::byte* allocate(Space space, std::int64_t bytes) const;
  /// Whether plain pointers reach that memory.
  bool is_addressable(Space space) const { return space == Space::kHost || host_addressable_; }

  /// Each is made when it is first asked for. A communicator's members must ask at the same point.
  MwStream* stream(StreamId id);
  MwEvent* event(std::size_t index);
  MwCommunicator* communicator(const std::vector<Rank>& ranks);
  bool has_communicator(const std::vector<Rank>& ranks) const { return groups_.contains(ranks); }

  void close();

 private:
  struct Group {
    RankLine* peers = nullptr;
    std::vector<Rank> ranks;
    MwCommunicator* communicator = nullptr;
    std::exception_ptr failure;  // of a gather, which cannot pass through the back end
  };

  void require(MwStatus status) const;
  static MwStatus gather_for_backend(void* group, const void* mine, std::int64_t bytes, void* all);

  const MwBackend& calls_;
  RankLine& peers_;
  const bool host_addressable_;
  MwContext* context_ = nullptr;
  std::map<StreamId, MwStream*> streams_;
  std::vector<MwEvent*> events_;
  std::map<std::vector<Rank>, Group> groups_;
};

}  // namespace meshwright
