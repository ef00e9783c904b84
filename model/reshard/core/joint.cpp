#include "model/reshard/core/joint.h"

#include <algorithm>

namespace meshwright::reshard {
namespace {

/// Below this, a collective of its own costs more than copies into and out of a shared one.
constexpr std::int64_t kSmallBytes = std::int64_t{8} << 20;

std::int64_t longest_segment(const Joint& joint) {
  std::int64_t longest = 0;
  for (const Segment& segment : joint.segments) longest = std::max(longest, length_of(segment));
  return longest;
}

/// The segments that make up one member's input or output: every `step`th from `first`.
struct Side {
  Views Part::*end = nullptr;
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
  std::optional<Address> in_place;

  std::int64_t staged() const { return in_place ? 0 : count; }
};

class JointWriter {
 public:
  JointWriter(const Joint& joint, Emitter& emitter)
      : joint_(joint), emitter_(emitter), members_(std::ssize(joint.ranks)), length_(longest_segment(joint)) {}

  void emit() {
    std::vector<std::pair<Side, Side>> sides;
    for (std::int64_t member = 0; member < members_; ++member) sides.push_back(sides_of(member));
    std::int64_t chunk = longest_chunk(sides);
    if (chunk < length_) {
      // Only a single segment keeps a collective's form once it is cut.
      for (auto& [in, out] : sides) {
        if (in.count > 1) in.in_place.reset();
        if (out.count > 1) out.in_place.reset();
      }
      chunk = longest_chunk(sides);
    }
    const std::int64_t chunks = divide_up(length_, chunk);
    const GroupId group = emitter_.group_of(joint_.ranks);
    for (const auto& [in, out] : sides) emitter_.count_transfers(chunks * (1 + in.staged() + out.staged()));
    chunk = divide_up(length_, chunks);
    for (std::int64_t member = 0; member < members_; ++member) {
      BufferId scratch = kNone;
      for (std::int64_t start = 0; start < length_; start += chunk) {
        emit_chunk(member, group, sides[member], {start, std::min(chunk, length_ - start)}, scratch);
      }
    }
  }

 private:
  std::pair<Side, Side> sides_of(std::int64_t member) {
    Side in{&Part::from, 0, 1}, out{&Part::to, 0, 1};
    const std::int64_t at_root = member == joint_.root ? 1 : 0;
    if (joint_.kind == CollectiveKind::kAllGather) std::tie(in.first, out.count) = std::pair(member, members_);
    if (joint_.kind == CollectiveKind::kReduceScatter) std::tie(out.first, in.count) = std::pair(member, members_);
    if (joint_.kind == CollectiveKind::kBroadcast) in.count = at_root;
    if (joint_.kind == CollectiveKind::kReduce) out.count = at_root;
    if (joint_.kind == CollectiveKind::kAllToAll) {
      in = {&Part::from, member * members_, members_};
      out = {&Part::to, member, members_, members_};
    }
    in.in_place = find_in_place(in, joint_.ranks[member]);
    out.in_place = find_in_place(out, joint_.ranks[member]);
    return {in, out};
  }

  /// Where the side starts, if its parts already lie end to end in one buffer.
  std::optional<Address> find_in_place(const Side& side, Rank rank) {
    if (side.count == 0 || joint_.segments[side.first].empty()) return std::nullopt;
    const Part& head = joint_.segments[side.first].front();
    const View* view = find_rank(head.*side.end, rank);
    const std::optional<Address> start = gapless_address(*view, head.slice);
    const bool common = side.count > 1 && joint_.kind != CollectiveKind::kAllToAll;
    if (!start || (common && view->strides == proven_strides_)) return start;
    Address next = *start;
    bool one_cell = true;
    for (std::int64_t index = 0; index < side.count; ++index) {
      const Segment& segment = joint_.segments[side.first + index * side.step];
      if (length_of(segment) != length_) return std::nullopt;
      for (const Part& part : segment) {
        const View* own = find_rank(part.*side.end, rank);
        if (own->dtype != joint_.dtype || gapless_address(*own, part.slice) != next) return std::nullopt;
        next = next + part.slice.count * size_of(joint_.dtype);
        one_cell = one_cell && own == view;
      }
    }
    // What holds for one view of a cell holds for its like, which spares every member a pass over every segment.
    if (common && one_cell) proven_strides_ = view->strides;
    return start;
  }

  /// In segments. Apart from an all-to-all, a collective whose sides are both staged runs in place.
  std::int64_t staging(const Side& in, const Side& out) const {
    return joint_.kind == CollectiveKind::kAllToAll ? in.staged() + out.staged() : std::max(in.staged(), out.staged());
  }

  std::int64_t longest_chunk(const std::vector<std::pair<Side, Side>>& sides) const {
    std::int64_t chunk = length_;
    for (std::int64_t member = 0; member < members_; ++member) {
      const std::int64_t bytes = staging(sides[member].first, sides[member].second) * size_of(joint_.dtype);
      if (bytes > 0) chunk = std::min(chunk, emitter_.room(joint_.ranks[member]) / bytes);
    }
    return std::max<std::int64_t>(chunk, 1);
  }

  void emit_chunk(std::int64_t member, GroupId group, const std::pair<Side, Side>& sides, Interval chunk,
                  BufferId& scratch) {
    const auto& [in, out] = sides;
    const Rank rank = joint_.ranks[member];
    const std::int64_t size = size_of(joint_.dtype), bytes = chunk.size * size, staged = staging(in, out);
    const Address stage = staged > 0 ? emitter_.scratch(rank, scratch, staged * bytes) : Address{};
    const auto address = [&](const Side& side) {
      return side.in_place ? *side.in_place + chunk.start * size : stage + (side.count < staged ? member * bytes : 0);
    };
    Address from = address(in), to = address(out);
    if (joint_.kind == CollectiveKind::kAllToAll) {
      if (!in.in_place) from = stage;
      if (!out.in_place) to = stage + in.staged() * bytes;
    }
    if (in.count == 0) from = to;
    if (out.count == 0) to = from;
    copy_side(rank, in, from, chunk);
    emitter_.append(rank, Collective{joint_.kind, group, from, to, std::max(in.count, out.count) * chunk.size,
                                     joint_.dtype, joint_.reduction, joint_.root});
    copy_side(rank, out, to, chunk);
  }

  /// Packs an input or unpacks an output. Padding keeps whatever it held.
  void copy_side(Rank rank, const Side& side, Address stage, Interval chunk) {
    const bool packs = side.end == &Part::from;
    const std::int64_t size = size_of(joint_.dtype);
    Copies copies;
    for (std::int64_t index = 0; index < side.staged(); ++index) {
      std::int64_t passed = 0;
      Address at = stage + index * chunk.size * size;
      for (const Part& part : joint_.segments[side.first + index * side.step]) {
        const Slice slice = part.slice.part(chunk.start - passed, chunk.size);
        passed += part.slice.count;
        if (slice.count == 0) continue;
        const Place own = find_rank(part.*side.end, rank), packed(at, joint_.dtype);
        packs ? copies.add(slice, own, packed) : copies.add(slice, packed, own);
        at = at + slice.count * size;
      }
    }
    emitter_.append(rank, copies);
  }

  const Joint& joint_;
  Emitter& emitter_;
  std::int64_t members_;
  std::int64_t length_;
  const std::int64_t* proven_strides_ = nullptr;
};

}  // namespace

std::int64_t length_of(const Segment& segment) {
  std::int64_t length = 0;
  for (const Part& part : segment) length += part.slice.count;
  return length;
}

void emit_joints(std::vector<Joint> joints, Emitter& emitter) {
  std::map<std::tuple<CollectiveKind, std::vector<Rank>, DType, Reduction, std::int32_t>, Joint*> small;
  for (Joint& joint : joints) {
    if (longest_segment(joint) * std::ssize(joint.segments) * size_of(joint.dtype) >= kSmallBytes) continue;
    const auto [host, first] =
        small.try_emplace({joint.kind, joint.ranks, joint.dtype, joint.reduction, joint.root}, &joint);
    if (first) continue;
    for (std::size_t index = 0; index < joint.segments.size(); ++index) {
      Segment& segment = host->second->segments[index];
      segment.insert(segment.end(), joint.segments[index].begin(), joint.segments[index].end());
    }
    joint.segments.clear();
  }
  for (const Joint& joint : joints) {
    if (!joint.segments.empty()) JointWriter(joint, emitter).emit();
  }
}

}  // namespace meshwright::reshard
