#include "model/plan/verify/footprint.h"

#include <algorithm>
#include <span>

namespace meshwright::verification {
namespace {

struct Part {
  std::int64_t start;
  std::int64_t run;
  std::span<const Span::Axis> axes;

  std::int64_t extent() const {
    std::int64_t bytes = run;
    for (const Span::Axis& axis : axes) bytes += (axis.count - 1) * axis.stride;
    return bytes;
  }
  std::int64_t widest_stride() const { return axes.empty() ? 0 : axes.front().stride; }
};

// Slices the part with the wider stride, and visits only the slices that reach the other.
bool parts_overlap(const Part& a, const Part& b) {
  const std::int64_t b_end = b.start + b.extent();
  if (a.start >= b_end || b.start >= a.start + a.extent()) return false;
  if (b.widest_stride() > a.widest_stride()) return parts_overlap(b, a);
  if (a.axes.empty()) return true;
  const auto [count, stride] = a.axes.front();
  Part slice{a.start, a.run, a.axes.subspan(1)};
  for (auto i = std::max<std::int64_t>(0, (b.start - a.start - slice.extent()) / stride); i < count; ++i) {
    slice.start = a.start + i * stride;
    if (slice.start >= b_end) break;
    if (parts_overlap(slice, b)) return true;
  }
  return false;
}

class Collector {
 public:
  Collector(const FlatPlan& flat, Rank rank) : flat_(flat), rank_(rank) {}

  void add(const Address& at, std::int64_t bytes, Access access, std::vector<Span::Axis> axes = {}) {
    if (at.buffer == kNone || bytes == 0) return;
    std::erase_if(axes, [](const Span::Axis& axis) { return axis.count == 1 || axis.stride == 0; });
    std::sort(axes.begin(), axes.end(), [](const auto& a, const auto& b) { return a.stride > b.stride; });
    spans.push_back({at.buffer, flat_.membership.offset(flat_.program_of(rank_), at, rank_), bytes, axes, access});
  }

  void operator()(const Copy& copy) {
    const std::int64_t from_size = size_of(copy.from_dtype);
    const std::int64_t to_size = size_of(copy.to_dtype);
    for (const Move& move : copy.moves) {
      if (move.elements() == 0) continue;
      std::vector<Span::Axis> from;
      std::vector<Span::Axis> to;
      for (const Move::Axis& axis : move.axes) {
        from.push_back({axis.count, axis.from_stride * from_size});
        to.push_back({axis.count, axis.to_stride * to_size});
      }
      if (!copy.fill) add(move.from, move.run * from_size, Access::kRead, std::move(from));
      add(move.to, move.run * to_size, copy.combine ? Access::kUpdate : Access::kWrite, std::move(to));
    }
  }
  void operator()(const Collective& collective) {
    const auto members = std::ssize(flat_.membership.members(collective.group, rank_));
    if (const std::optional<Ragged>& ragged = collective.ragged) {
      const std::int64_t row = ragged->row * size_of(collective.dtype);
      add(collective.from, ragged->from_rows * row, Access::kRead);
      add(collective.to, ragged->to_rows * row, Access::kWrite);
      for (const Address& sizes : {ragged->sent, ragged->received})
        add(sizes, members * ragged->entries * size_of(DType::kInt32), Access::kRead);
      return;
    }
    const auto bytes = collective_bytes(collective, members, flat_.membership.seat(collective.group, rank_).position);
    add(collective.from, bytes.from, Access::kRead);
    add(collective.to, bytes.to, Access::kWrite);
  }
  void operator()(const Exchange& exchange) {
    for (const Transfer& send : exchange.sends) add(send.at, send.bytes, Access::kRead);
    for (const Transfer& receive : exchange.receives) add(receive.at, receive.bytes, Access::kWrite);
  }
  void operator()(const Kernel& kernel) {
    for (const Operand& operand : kernel.operands) add(operand.at, operand.bytes, operand.access);
  }
  void operator()(const FileAccess& access) {
    for (const auto& range : access.ranges) add(range.at, range.bytes, access.write ? Access::kRead : Access::kWrite);
  }
  void operator()(const Call& /*expanded*/) {}
  void operator()(const Mark& /*mark*/) {}

  std::vector<Span> spans;

 private:
  const FlatPlan& flat_;
  Rank rank_;
};

}  // namespace

std::int64_t Span::end() const { return start + Part{start, run, axes}.extent(); }

bool overlap(const Span& a, const Span& b) {
  return a.buffer == b.buffer && parts_overlap({a.start, a.run, a.axes}, {b.start, b.run, b.axes});
}

CollectiveBytes collective_bytes(const Collective& collective, std::int64_t members, std::int32_t position) {
  const std::int64_t whole = collective.count * size_of(collective.dtype);
  const std::int64_t at_root = position == collective.root ? whole : 0;
  switch (collective.kind) {
    case CollectiveKind::kAllGather:
      return {whole / members, whole};
    case CollectiveKind::kReduceScatter:
      return {whole, whole / members};
    case CollectiveKind::kBroadcast:
      return {at_root, whole};
    case CollectiveKind::kReduce:
      return {whole, at_root};
    default:
      return {whole, whole};
  }
}

std::vector<Span> footprint(const FlatPlan& flat, Rank rank, const Op& op) {
  Collector collector(flat, rank);
  if (op.condition) collector.add(*op.condition, sizeof(float), Access::kRead);
  std::visit(collector, op.action);
  return std::move(collector.spans);
}

}  // namespace meshwright::verification
