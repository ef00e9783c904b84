#include "gui/models/reshard.h"

#include <algorithm>
#include <set>

#include "model/base/text.h"
#include "model/plan/traffic.h"

namespace meshwright::gui {
namespace {

/// Runs the ranks' ops in rounds. A transfer happens in the first round in which both of its ends have come up.
class Lockstep {
 public:
  Lockstep(const TracedPlan& traced, const RankBlocks& blocks)
      : traced_(traced),
        blocks_(blocks),
        next_(blocks.ranks),
        open_(blocks.ranks, kNone),
        sends_(blocks.ranks),
        receives_(blocks.ranks) {}

  /// False once nothing is left.
  bool advance(ReshardStep& step) {
    titles_.clear();
    step_ = &step;
    do_local_work();
    if (titles_.empty()) communicate();
    step.title = join({titles_.begin(), titles_.end()}, ", ");
    return !titles_.empty();
  }

 private:
  template <typename Action>
  const Action* head(Rank rank) const {
    return next_[rank] < std::ssize(traced_.ops(rank))
               ? std::get_if<Action>(&traced_.at({rank, next_[rank]}).op->action)
               : nullptr;
  }

  void note(Rank rank, std::string_view title) {
    if (titles_.empty()) step_->example = {rank, next_[rank]};
    if (!titles_.contains(title)) titles_.emplace(title);
  }

  void do_local_work() {
    for (Rank rank = 0; rank < blocks_.ranks; ++rank) {
      for (; head<Copy>(rank) != nullptr || head<Mark>(rank) != nullptr; ++next_[rank]) {
        if (head<Mark>(rank) != nullptr) continue;
        note(rank, "local copies");
        if (step_->local.empty() || step_->local.back() != blocks_.of(rank)) step_->local.push_back(blocks_.of(rank));
      }
    }
  }

  void communicate() {
    std::map<const std::vector<Rank>*, std::size_t> arrived;
    for (Rank rank = 0; rank < blocks_.ranks; ++rank) {
      if (const auto* collective = head<Collective>(rank))
        ++arrived[&traced_.membership.members(collective->group, rank)];
      const auto* exchange = head<Exchange>(rank);
      if (exchange == nullptr || open_[rank] == next_[rank]) continue;
      open_[rank] = next_[rank];
      for (const Transfer& send : exchange->sends)
        sends_[rank].emplace(traced_.membership.peer(*exchange, send, rank), send.bytes);
      for (const Transfer& receive : exchange->receives)
        receives_[rank].insert(traced_.membership.peer(*exchange, receive, rank));
    }
    for (Rank rank = 0; rank < blocks_.ranks; ++rank) deliver_from(rank);
    for (Rank rank = 0; rank < blocks_.ranks; ++rank) {
      if (head<Exchange>(rank) == nullptr || !sends_[rank].empty() || !receives_[rank].empty()) continue;
      note(rank, "send and receive");
      ++next_[rank];
    }
    for (const auto& [members, count] : arrived) {
      if (count == members->size()) run_collective(*members);
    }
  }

  void deliver_from(Rank rank) {
    for (auto send = sends_[rank].begin(); send != sends_[rank].end();) {
      const auto [peer, bytes] = *send;
      const auto receive = receives_[peer].find(rank);
      if (receive == receives_[peer].end()) {
        ++send;
        continue;
      }
      note(rank, "send and receive");
      if (peer != rank) step_->arrows[{blocks_.of(rank), blocks_.of(peer)}] += static_cast<double>(bytes);
      receives_[peer].erase(receive);
      send = sends_[rank].erase(send);
    }
  }

  // Arrows show where the data comes from, not the route that the library's algorithm takes.
  void run_collective(const std::vector<Rank>& members) {
    const Collective& collective = *head<Collective>(members[0]);
    note(members[0], name_of(collective.kind));
    std::map<int, double> in_block;
    for (const Rank member : members) ++in_block[blocks_.of(member)];
    const auto size = static_cast<double>(members.size());
    const auto whole = static_cast<double>(collective.count * size_of(collective.dtype));
    const int root = blocks_.of(members[collective.root]);
    for (const auto& [to, count] : in_block) {
      const double others = count - (to == root ? 1 : 0);
      if (collective.kind == CollectiveKind::kBroadcast || collective.kind == CollectiveKind::kReduce) {
        if (others > 0)
          step_->arrows[collective.kind == CollectiveKind::kReduce ? std::pair(to, root) : std::pair(root, to)] +=
              whole * others;
        continue;
      }
      for (const auto& [from, senders] : in_block) {
        const double pairs = count * (senders - (from == to ? 1 : 0));
        if (pairs > 0)
          step_->arrows[{from, to}] +=
              pairs * static_cast<double>(received_bytes(collective, std::ssize(members), 0)) / (size - 1);
      }
    }
    for (const Rank member : members) ++next_[member];
  }

  const TracedPlan& traced_;
  const RankBlocks& blocks_;
  std::vector<OpIndex> next_;
  /// The exchange that each rank has begun, and what is left of it, by peer.
  std::vector<OpIndex> open_;
  std::vector<std::multimap<Rank, std::int64_t>> sends_;
  std::vector<std::multiset<Rank>> receives_;
  std::set<std::string, std::less<>> titles_;
  ReshardStep* step_ = nullptr;
};

bool holds_index_zero(const Region& region, ShownDims dims) {
  for (int dim = 0; dim < std::ssize(region); ++dim) {
    const auto at_zero = [](const Interval& interval) { return interval.start == 0 && interval.size > 0; };
    if (dim != dims.rows && dim != dims.columns && std::none_of(region[dim].begin(), region[dim].end(), at_zero))
      return false;
  }
  return true;
}

}  // namespace

ShownDims telling_dims(const ReshardJob& job, TensorId tensor) {
  const Shape& shape = job.tensors[tensor].shape;
  std::set<int> dims;
  for (const Arrangement* side : {&job.src, &job.dst}) {
    for (const Holding& holding : side->holdings) {
      for (int dim = 0; holding.tensor == tensor && dim < std::ssize(shape) && dims.size() < 2; ++dim) {
        if (local_shape(holding.region)[dim] != shape[dim]) dims.insert(dim);
      }
    }
  }
  for (int dim = 0; dim < std::ssize(shape) && dims.size() < 2; ++dim) dims.insert(dim);
  return {dims.empty() ? kNone : *dims.begin(), dims.size() < 2 ? kNone : *dims.rbegin()};
}

std::vector<Tile> tiles_of(const Arrangement& side, TensorId tensor, ShownDims dims) {
  const std::vector<Interval> unit = {{0, 1}};
  std::map<std::pair<Interval, Interval>, std::set<Rank>> holders;
  for (const Holding& holding : side.holdings) {
    if (holding.tensor != tensor || !holds_index_zero(holding.region, dims)) continue;
    for (const Interval& rows : dims.rows == kNone ? unit : holding.region[dims.rows]) {
      for (const Interval& columns : dims.columns == kNone ? unit : holding.region[dims.columns]) {
        if (rows.size > 0 && columns.size > 0) holders[{rows, columns}].insert(holding.rank);
      }
    }
  }
  std::vector<Tile> tiles;
  for (const auto& [box, ranks] : holders) tiles.push_back({box.first, box.second, {ranks.begin(), ranks.end()}});
  return tiles;
}

std::vector<ReshardStep> reshard_steps(const TracedPlan& traced, const RankBlocks& blocks, CancelToken cancel) {
  Lockstep lockstep(traced, blocks);
  std::vector<ReshardStep> steps;
  for (ReshardStep step; lockstep.advance(step); step = {}) {
    cancel.check();
    steps.push_back(std::move(step));
  }
  return steps;
}

}  // namespace meshwright::gui
