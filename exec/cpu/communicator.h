#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "exec/backend.h"
#include "exec/cpu/transport.h"

namespace meshwright::cpu {

/// Collectives and exchanges among one rank list, one at a time. Each blocks, and returns the bytes received.
///
/// Data goes straight between its source and its destination. Reductions go in slices that fit in the cache, so that
/// one slice is summed while the next arrives. Between hosts, TCP flows that share a link waste up to a third of it, so
/// there large parts go round a ring, or in an all-to-all to one peer after another.
class Communicator {
 public:
  Communicator(Transport& transport, const MwMeeting& meeting);

  std::int64_t run(const MwCollective& collective);
  std::int64_t exchange(const std::vector<MwTransfer>& sends, const std::vector<MwTransfer>& receives);

 private:
  std::int32_t size() const { return static_cast<std::int32_t>(ranks_.size()); }
  /// The position that many places after this rank's, round the list.
  std::int32_t after(std::int32_t places) const { return (position_ + places + size()) % size(); }
  std::byte* scratch(std::int64_t bytes);
  /// Whether parts of this size go to one peer at a time.
  bool takes_turns(std::int64_t part) const;
  std::vector<Batch> batches(std::int32_t count, std::uint64_t tag);

  std::int64_t spread_parts(const MwCollective& collective);
  std::int64_t reduce_parts(const MwCollective& collective);
  std::int64_t gather_in_ring(const MwCollective& collective);
  std::int64_t reduce_in_ring(const MwCollective& collective);
  std::int64_t spread_in_turns(const std::byte* from, std::byte* to, std::int64_t part);
  std::int64_t broadcast(const MwCollective& collective);
  std::int64_t reduce(const MwCollective& collective);

  Transport& transport_;
  std::vector<std::int32_t> ranks_;
  std::int32_t position_;
  std::uint64_t tag_;  // this and the next are the communicator's
  bool spans_hosts_;
  std::vector<std::byte> scratch_;
};

}  // namespace meshwright::cpu
