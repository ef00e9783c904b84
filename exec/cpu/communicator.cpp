#include "exec/cpu/communicator.h"

#include <algorithm>
#include <cstring>

#include "exec/cpu/elements.h"
#include "model/base/error.h"

namespace meshwright::cpu {
namespace {

constexpr std::int64_t kSliceBytes = std::int64_t{1} << 20;
constexpr std::int64_t kSmallestSliceBytes = std::int64_t{16} << 10;
constexpr std::int64_t kLargePartBytes = std::int64_t{64} << 10;  // sim/network/plain.cpp has it too
// In a ring, the first pieces of a part are passed on while the others arrive, so that no link waits.
constexpr std::int32_t kPieces = 4;
constexpr std::int64_t kScratchBytes = std::int64_t{4} << 20;

struct Span {
  std::int64_t offset = 0;
  std::int64_t bytes = 0;

  Span slice(std::int64_t index, std::int64_t length) const {
    const std::int64_t start = std::min(bytes, index * length);
    return {offset + start, std::min(length, bytes - start)};
  }
  std::int64_t slices(std::int64_t length) const { return (bytes + length - 1) / length; }
};

// A collective's buffers and arithmetic, in bytes.
struct Operands {
  explicit Operands(const MwCollective& collective)
      : from(static_cast<const std::byte*>(collective.from)),
        to(static_cast<std::byte*>(collective.to)),
        dtype(static_cast<DType>(collective.dtype)),
        reduction(static_cast<Reduction>(collective.reduction)),
        whole{0, collective.count * size_of(dtype)} {}

  // The first part is never shorter than another.
  Span part(std::int64_t position, std::int64_t members) const {
    const std::int64_t count = whole.bytes / size_of(dtype);
    return whole.slice(position, (count + members - 1) / members * size_of(dtype));
  }
  Span piece(Span of, std::int32_t index) const {
    return of.slice(index, (of.bytes / size_of(dtype) + kPieces - 1) / kPieces * size_of(dtype));
  }
  void combine(std::byte* result, const std::byte* left, const std::byte* right, std::int64_t bytes) const {
    combine_run(dtype, reduction)(result, left, right, bytes / size_of(dtype));
  }
  void finish_average(std::byte* result, std::int64_t bytes, std::int32_t members) const {
    if (reduction == Reduction::kAvg) scale_run(dtype)(result, bytes / size_of(dtype), 1, members);
  }

  const std::byte* from;
  std::byte* to;
  DType dtype;
  Reduction reduction;
  Span whole;
};

void copy_unless_in_place(void* to, const void* from, std::int64_t bytes) {
  if (to != from && bytes > 0) std::memmove(to, from, bytes);
}

std::int64_t slice_length(std::int64_t part, std::int32_t peers) {
  const std::int64_t fitting = kScratchBytes / peers / kSmallestSliceBytes * kSmallestSliceBytes;
  return std::min(part, std::clamp(fitting, kSmallestSliceBytes, kSliceBytes));
}

// All members get the same tag from the list alone (FNV-1a).
std::uint64_t tag_of(const std::vector<std::int32_t>& ranks) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const std::int32_t rank : ranks) hash = (hash ^ static_cast<std::uint64_t>(rank)) * 0x100000001b3;
  return hash << 1;
}

}  // namespace

Communicator::Communicator(Transport& transport, const MwMeeting& meeting)
    : transport_(transport),
      ranks_(meeting.ranks, meeting.ranks + meeting.size),
      position_(meeting.position),
      tag_(tag_of(ranks_)),
      spans_hosts_(transport.connect(meeting)) {}

bool Communicator::takes_turns(std::int64_t part) const {
  return spans_hosts_ && size() > 2 && part >= kLargePartBytes;
}

std::vector<Batch> Communicator::batches(std::int32_t count, std::uint64_t tag) {
  std::vector<Batch> all;
  all.reserve(count);
  for (std::int32_t i = 0; i < count; ++i) all.emplace_back(transport_, tag);
  return all;
}

std::byte* Communicator::scratch(std::int64_t bytes) {
  if (std::ssize(scratch_) < bytes) scratch_.resize(bytes);
  return scratch_.data();
}

std::int64_t Communicator::run(const MwCollective& collective) {
  if (size() == 1) {
    copy_unless_in_place(collective.to, collective.from, Operands(collective).whole.bytes);
    return 0;
  }
  const bool in_ring = takes_turns(Operands(collective).whole.bytes / size());
  switch (collective.kind) {
    case MW_ALL_GATHER:
      return in_ring ? gather_in_ring(collective) : spread_parts(collective);
    case MW_ALL_TO_ALL:
      return spread_parts(collective);
    case MW_REDUCE_SCATTER:
      return in_ring ? reduce_in_ring(collective) : reduce_parts(collective);
    case MW_ALL_REDUCE:
      // Where the parts are uneven, what a member gets depends on the algorithm; the count is the ring's average.
      in_ring ? reduce_in_ring(collective) : reduce_parts(collective);
      if (in_ring) gather_in_ring(collective);
      return 2 * Operands(collective).whole.bytes * (size() - 1) / size();
    case MW_BROADCAST:
      return broadcast(collective);
    case MW_REDUCE:
      return reduce(collective);
  }
  throw RunError("collective {} is unknown", static_cast<int>(collective.kind));
}

std::int64_t Communicator::exchange(const std::vector<MwTransfer>& sends, const std::vector<MwTransfer>& receives) {
  Batch batch(transport_, tag_);
  std::vector<const MwTransfer*> from_self;
  for (const MwTransfer& receive : receives) {
    if (receive.peer == position_) {
      from_self.push_back(&receive);
    } else {
      batch.receive(ranks_[receive.peer], receive.data, receive.bytes);
    }
  }
  std::size_t matched = 0;
  for (const MwTransfer& send : sends) {
    if (send.peer == position_) {
      copy_unless_in_place(from_self.at(matched++)->data, send.data, send.bytes);
    } else {
      batch.send(ranks_[send.peer], send.data, send.bytes);
    }
  }
  return batch.finish();
}

// All-gather and all-to-all: they differ only in whether each peer gets the same part.
std::int64_t Communicator::spread_parts(const MwCollective& collective) {
  const Operands data(collective);
  const std::int64_t part = data.whole.bytes / size();
  const std::int64_t stride = collective.kind == MW_ALL_TO_ALL ? part : 0;
  const std::byte* from = data.from;
  if (stride != 0 && from == data.to) {
    from = static_cast<std::byte*>(std::memcpy(scratch(data.whole.bytes), from, data.whole.bytes));
  }
  if (takes_turns(part)) return spread_in_turns(from, data.to, part);
  Batch batch(transport_, tag_);
  for (std::int32_t i = 1; i < size(); ++i) batch.receive(ranks_[after(-i)], data.to + after(-i) * part, part);
  for (std::int32_t i = 1; i < size(); ++i) batch.send(ranks_[after(i)], from + after(i) * stride, part);
  copy_unless_in_place(data.to + position_ * part, from + position_ * stride, part);
  return batch.finish();
}

// Reduce-scatter and all-reduce. Each member reduces its own part; in an all-reduce it then sends each slice to all.
std::int64_t Communicator::reduce_parts(const MwCollective& collective) {
  const Operands data(collective);
  const bool shares = collective.kind == MW_ALL_REDUCE;
  const std::int32_t peers = size() - 1;
  const std::int64_t longest = data.part(0, size()).bytes;
  if (longest == 0) return 0;
  const std::int64_t length = slice_length(longest, peers);
  const std::int64_t slices = data.part(0, size()).slices(length);
  std::byte* const landing = scratch(2 * length * peers);
  const auto slice_of = [&](std::int32_t position, std::int64_t k) {
    return data.part(position, size()).slice(k, length);
  };
  const auto landed = [&](std::int32_t i, std::int64_t k) { return landing + (k % 2 * peers + i - 1) * length; };

  Batch terms[] = {{transport_, tag_}, {transport_, tag_}};
  Batch results(transport_, tag_ + 1);
  const auto post_terms = [&](std::int64_t k) {
    for (std::int32_t i = 1; i <= peers; ++i) {
      const Span theirs = slice_of(after(i), k);
      terms[k % 2].receive(ranks_[after(-i)], landed(i, k), slice_of(position_, k).bytes);
      terms[k % 2].send(ranks_[after(i)], data.from + theirs.offset, theirs.bytes);
    }
  };
  std::int64_t received = 0;
  post_terms(0);
  for (std::int64_t k = 0; k < slices; ++k) {
    post_terms(k + 1);
    received += terms[k % 2].finish();
    for (std::int32_t i = 1; shares && i <= peers; ++i) {
      const Span theirs = slice_of(after(-i), k);
      results.receive(ranks_[after(-i)], data.to + theirs.offset, theirs.bytes);
    }
    const Span mine = slice_of(position_, k);
    std::byte* const result = data.to + (shares ? mine.offset : k * length);
    for (std::int32_t i = 1; i <= peers; ++i) {
      data.combine(result, i == 1 ? data.from + mine.offset : result, landed(i, k), mine.bytes);
    }
    data.finish_average(result, mine.bytes, size());
    for (std::int32_t i = 1; shares && i <= peers; ++i) results.send(ranks_[after(i)], result, mine.bytes);
  }
  return received + results.finish();
}

// Each member passes on the piece that it received last. For an all-reduce, its own part is already in place.
std::int64_t Communicator::gather_in_ring(const MwCollective& collective) {
  const Operands data(collective);
  const std::int32_t count = size() * kPieces;
  const auto piece = [&](std::int32_t i) { return data.piece(data.part(after(-i / kPieces), size()), i % kPieces); };
  std::vector<Batch> incoming = batches(count, tag_ + 1);
  Batch outgoing(transport_, tag_ + 1);
  for (std::int32_t i = kPieces; i < count; ++i)
    incoming[i].receive(ranks_[after(-1)], data.to + piece(i).offset, piece(i).bytes);
  const Span mine = data.part(position_, size());
  const std::byte* const own = collective.kind == MW_ALL_GATHER ? data.from : data.to + mine.offset;
  for (std::int32_t i = 0; i < kPieces; ++i)
    outgoing.send(ranks_[after(1)], own + (piece(i).offset - mine.offset), piece(i).bytes);
  copy_unless_in_place(data.to + mine.offset, own, mine.bytes);
  std::int64_t received = 0;
  for (std::int32_t i = kPieces; i < count; ++i) {
    received += incoming[i].finish();
    if (i < count - kPieces) outgoing.send(ranks_[after(1)], data.to + piece(i).offset, piece(i).bytes);
  }
  return received + outgoing.finish();
}

// A slice of each part starts just after its owner, and gathers a term at each member on its way round.
std::int64_t Communicator::reduce_in_ring(const MwCollective& collective) {
  const Operands data(collective);
  const std::int32_t peers = size() - 1, count = size() * kPieces;
  const std::int64_t length = slice_length(data.part(0, size()).bytes, peers);
  std::byte* const landing = scratch(2 * length * peers);
  const auto slice = [&](std::int32_t i, std::int64_t k) {
    return data.part(after(-1 - i / kPieces), size()).slice(k, length);
  };
  const auto piece = [&](std::int32_t i, std::int64_t k) { return data.piece(slice(i, k), i % kPieces); };
  const auto landed = [&](std::int32_t i, std::int64_t k) {
    return landing + (k % 2 * peers + i / kPieces - 1) * length + (piece(i, k).offset - slice(i, k).offset);
  };
  std::vector<Batch> incoming[] = {batches(count, tag_), batches(count, tag_)};
  std::vector<Batch> outgoing = batches(2, tag_);
  const auto post = [&](std::int64_t k) {
    outgoing[k % 2].finish();
    for (std::int32_t i = kPieces; i < count; ++i)
      incoming[k % 2][i].receive(ranks_[after(-1)], landed(i, k), piece(i, k).bytes);
  };
  const std::int64_t skipped = collective.kind == MW_ALL_REDUCE ? 0 : data.part(position_, size()).offset;
  std::int64_t received = 0;
  post(0);
  for (std::int64_t k = 0; k < data.part(0, size()).slices(length); ++k) {
    for (std::int32_t i = 0; i < kPieces; ++i)
      outgoing[k % 2].send(ranks_[after(1)], data.from + piece(i, k).offset, piece(i, k).bytes);
    post(k + 1);
    for (std::int32_t i = kPieces; i < count; ++i) {
      received += incoming[k % 2][i].finish();
      const auto [offset, bytes] = piece(i, k);
      const bool mine = i >= count - kPieces;
      std::byte* const sum = mine ? data.to + (offset - skipped) : landed(i, k);
      data.combine(sum, data.from + offset, landed(i, k), bytes);
      mine ? data.finish_average(sum, bytes, size()) : outgoing[k % 2].send(ranks_[after(1)], sum, bytes);
    }
  }
  for (Batch& batch : outgoing) batch.finish();
  return received;
}

// An all-to-all, in shifted rounds. A round starts when half of the one before has arrived, so that a late peer
// leaves no link idle.
std::int64_t Communicator::spread_in_turns(const std::byte* from, std::byte* to, std::int64_t part) {
  const std::int64_t head = part - std::min(part / 2, kSliceBytes);
  std::vector<Batch> heads = batches(size(), tag_);
  Batch rest(transport_, tag_);
  for (std::int32_t i = 1; i < size(); ++i) {
    heads[i].receive(ranks_[after(-i)], to + after(-i) * part, head);
    rest.receive(ranks_[after(-i)], to + after(-i) * part + head, part - head);
  }
  std::int64_t received = 0;
  for (std::int32_t i = 1; i < size(); ++i) {
    rest.send(ranks_[after(i)], from + after(i) * part, head);
    rest.send(ranks_[after(i)], from + after(i) * part + head, part - head);
    if (i == 1) copy_unless_in_place(to + position_ * part, from + position_ * part, part);
    received += heads[i].finish();
  }
  return received + rest.finish();
}

// Slices flow down a chain that starts at the root.
std::int64_t Communicator::broadcast(const MwCollective& collective) {
  const Operands data(collective);
  const bool first = position_ == collective.root;
  const bool last = after(1) == collective.root;
  Batch incoming[] = {{transport_, tag_}, {transport_, tag_}};
  Batch outgoing(transport_, tag_);
  const auto post = [&](std::int64_t k) {
    const Span slice = data.whole.slice(k, kSliceBytes);
    if (!first) incoming[k % 2].receive(ranks_[after(-1)], data.to + slice.offset, slice.bytes);
  };
  std::int64_t received = 0;
  post(0);
  for (std::int64_t k = 0; k < data.whole.slices(kSliceBytes); ++k) {
    post(k + 1);
    received += incoming[k % 2].finish();
    const Span slice = data.whole.slice(k, kSliceBytes);
    if (!last) outgoing.send(ranks_[after(1)], (first ? data.from : data.to) + slice.offset, slice.bytes);
  }
  if (first && data.to != nullptr) copy_unless_in_place(data.to, data.from, data.whole.bytes);
  outgoing.finish();
  return received;
}

// Slices gather terms along a chain that ends at the root.
std::int64_t Communicator::reduce(const MwCollective& collective) {
  const Operands data(collective);
  const bool first = after(-1) == collective.root;
  const bool last = position_ == collective.root;
  const std::int64_t length = std::min(kSliceBytes, data.whole.bytes);
  std::byte* const landing = scratch(2 * length);
  Batch incoming(transport_, tag_);
  Batch outgoing[] = {{transport_, tag_}, {transport_, tag_}};
  std::int64_t received = 0;
  for (std::int64_t k = 0; k < data.whole.slices(kSliceBytes); ++k) {
    const Span slice = data.whole.slice(k, kSliceBytes);
    const std::byte* const own = data.from + slice.offset;
    std::byte* const partial = landing + k % 2 * length;
    outgoing[k % 2].finish();
    if (!first) {
      incoming.receive(ranks_[after(-1)], partial, slice.bytes);
      received += incoming.finish();
      data.combine(last ? data.to + slice.offset : partial, own, partial, slice.bytes);
    }
    if (last) {
      data.finish_average(data.to + slice.offset, slice.bytes, size());
    } else {
      outgoing[k % 2].send(ranks_[after(1)], first ? own : partial, slice.bytes);
    }
  }
  for (Batch& batch : outgoing) batch.finish();
  return received;
}

}  // namespace meshwright::cpu
