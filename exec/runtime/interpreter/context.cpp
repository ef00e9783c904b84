#include "exec/runtime/interpreter/context.h"

#include <algorithm>

#include "model/base/error.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright {

BackendContext::BackendContext(const BackendLibrary& library, const MwContextOptions& options, RankLine& peers)
    : calls_(*library.calls), peers_(peers), host_addressable_(library.devices[options.device].host_addressable != 0) {
  require(calls_.open(&options, &context_));
}

BackendContext::~BackendContext() {
  if (context_ == nullptr) return;
  calls_.abort(context_);
  calls_.close(context_);
}

void BackendContext::close() { require(calls_.close(std::exchange(context_, nullptr))); }

void BackendContext::require(MwStatus status) const {
  if (status != MW_OK) throw RunError(calls_.last_error());
}

bool BackendContext::has_completed(MwEvent* event, Clock::duration patience) const {
  const MwStatus status = calls_.event_wait(context_, event, std::chrono::nanoseconds(patience).count());
  if (status != MW_PENDING) require(status);
  return status == MW_OK;
}

std::byte* BackendContext::allocate(Space space, std::int64_t bytes) const {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  const MwStatus status = calls_.allocate(context_, static_cast<MwSpace>(space), bytes, &memory);
  if (status == MW_OUT_OF_MEMORY) {
    throw RunError("out of memory: cannot allocate {} on the {}", format_bytes(bytes),
                   space == Space::kHost ? "host" : "device");
  }
  require(status);
  return static_cast<std::byte*>(memory);
}

MwStream* BackendContext::stream(StreamId id) {
  MwStream*& found = streams_[id];
  if (found == nullptr) call(&MwBackend::create_stream, &found);
  return found;
}

MwEvent* BackendContext::event(std::size_t index) {
  while (events_.size() <= index) call(&MwBackend::create_event, &events_.emplace_back());
  return events_[index];
}

MwStatus BackendContext::gather_for_backend(void* group, const void* mine, std::int64_t bytes, void* all) {
  Group& members = *static_cast<Group*>(group);
  try {
    char* next = static_cast<char*>(all);
    for (const Value& part :
         members.peers->all_gather(members.ranks, std::string(static_cast<const char*>(mine), bytes))) {
      next += part.text().copy(next, bytes);
    }
    return MW_OK;
  } catch (const std::exception&) {
    members.failure = std::current_exception();
    return MW_ERROR;
  }
}

MwCommunicator* BackendContext::communicator(const std::vector<Rank>& ranks) {
  Group& group = groups_[ranks];
  if (group.communicator != nullptr) return group.communicator;
  group = {&peers_, ranks};
  peers_.set_doing(fmt::format("connecting to ranks {}", format_ranges(ranks)));
  const auto position = std::find(ranks.begin(), ranks.end(), peers_.rank()) - ranks.begin();
  const MwMeeting meeting{group.ranks.data(), static_cast<std::int32_t>(ranks.size()),
                          static_cast<std::int32_t>(position), gather_for_backend, &group};
  const MwStatus status = calls_.create_communicator(context_, &meeting, &group.communicator);
  if (group.failure) std::rethrow_exception(group.failure);
  require(status);
  peers_.progress();
  return group.communicator;
}

}  // namespace meshwright
