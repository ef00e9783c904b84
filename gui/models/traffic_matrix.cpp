#include "gui/models/traffic_matrix.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "model/plan/traffic.h"

namespace meshwright::gui {
namespace {

/// Each op that communicates, and how often a step runs it.
using Counts = std::unordered_map<const Op*, double>;

class MatrixFiller {
 public:
  MatrixFiller(const TracedPlan& traced, TrafficMatrix& matrix) : traced_(traced), matrix_(matrix) {}

  void add(const Op& op, double times, const std::vector<Rank>& ranks) {
    cells_ = &cells_of(*traced_.group_name(op));
    for (const Rank rank : ranks) {
      if (const auto* exchange = std::get_if<Exchange>(&op.action)) {
        for (const Transfer& receive : exchange->receives) {
          const Rank peer = traced_.membership.peer(*exchange, receive, rank);
          if (peer != rank) cell(matrix_.blocks.of(peer), rank) += times * static_cast<double>(receive.bytes);
        }
      } else {
        add_collective(std::get<Collective>(op.action), times, rank);
      }
    }
  }

 private:
  std::vector<double>& cells_of(const std::string& group) {
    const auto known = std::find(matrix_.groups.begin(), matrix_.groups.end(), group);
    if (known != matrix_.groups.end()) return matrix_.cells[known - matrix_.groups.begin()];
    matrix_.groups.push_back(group);
    return matrix_.cells.emplace_back(matrix_.blocks.count * matrix_.blocks.count);
  }

  double& cell(int from, Rank to) { return (*cells_)[from * matrix_.blocks.count + matrix_.blocks.of(to)]; }

  void add_collective(const Collective& collective, double times, Rank rank) {
    const std::vector<Rank>& members = traced_.membership.members(collective.group, rank);
    const std::int64_t size = std::ssize(members), position = traced_.membership.seat(collective.group, rank).position;
    if (size < 2) return;
    const double bytes = times * static_cast<double>(received_bytes(collective, size, position));
    if (collective.kind != CollectiveKind::kAllToAll) {
      cell(matrix_.blocks.of(members[(position + size - 1) % size]), rank) += bytes;
      return;
    }
    std::map<int, int>& spread = members_by_block_[&members];
    for (std::size_t i = spread.empty() ? 0 : members.size(); i < members.size(); ++i)
      ++spread[matrix_.blocks.of(members[i])];
    for (const auto& [block, count] : spread)
      cell(block, rank) += bytes * (count - (block == matrix_.blocks.of(rank) ? 1 : 0)) / static_cast<double>(size - 1);
  }

  const TracedPlan& traced_;
  TrafficMatrix& matrix_;
  std::vector<double>* cells_ = nullptr;
  std::map<const std::vector<Rank>*, std::map<int, int>> members_by_block_;
};

}  // namespace

RankBlocks::RankBlocks(Rank all_ranks, int most_blocks) : ranks(all_ranks), count(all_ranks) {
  while (count > most_blocks) {
    width *= 2;
    count = (ranks + width - 1) / width;
  }
}

std::vector<Rank> RankBlocks::ranks_in(int block) const {
  std::vector<Rank> members(std::min(width, ranks - block * width));
  std::iota(members.begin(), members.end(), block * width);
  return members;
}

std::string RankBlocks::name(int block) const {
  const Rank first = block * width, last = std::min(first + width, ranks) - 1;
  return first == last ? std::to_string(first) : fmt::format("{}-{}", first, last);
}

TrafficMatrix::TrafficMatrix(const TracedPlan& traced, int most_blocks, CancelToken cancel)
    : blocks(traced.plan.ranks(), most_blocks) {
  std::vector<std::vector<Rank>> ranks_of(traced.plan.programs.size());
  for (Rank rank = 0; rank < blocks.ranks; ++rank) ranks_of[traced.plan.program_of_rank[rank]].push_back(rank);
  MatrixFiller filler(traced, *this);
  for (const std::vector<Rank>& ranks : ranks_of) {
    if (ranks.empty()) continue;
    Counts counts;
    std::vector<const Op*> in_order;
    for (const ExecutedOp& executed : traced.ops(ranks[0])) {
      if (traced.group_name(*executed.op) != nullptr && ++counts[executed.op] == 1) in_order.push_back(executed.op);
    }
    for (const Op* op : in_order) {
      cancel.check();
      filler.add(*op, counts[op], ranks);
    }
  }
  for (int from = 0; from < blocks.count; ++from) {
    for (int to = 0; to < blocks.count; ++to) most = std::max(most, bytes(from, to));
  }
}

double TrafficMatrix::bytes(int from, int to) const {
  double sum = 0;
  for (std::size_t group = 0; group < groups.size(); ++group) sum += bytes(group, from, to);
  return sum;
}

}  // namespace meshwright::gui
