#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "model/checkpoint/load/pieces.h"

namespace meshwright {
namespace {

constexpr int kLevellingRounds = 64;
/// A rank may go this far past an even share, to read what it wants itself.
constexpr double kSlack = 0.01;

/// The pieces in the files that one set of ranks sees.
struct Pool {
  const std::vector<Rank>* ranks = nullptr;
  std::vector<Piece*> pieces;
  double bytes = 0;
  std::vector<double> quotas;  // one for each of `ranks`
};

/// Shares the pool out as water fills a basin: the least loaded ranks rise to one level.
void pour(Pool& pool, std::vector<double>& loads) {
  const std::vector<Rank>& ranks = *pool.ranks;
  std::vector<double> floors;
  for (std::size_t i = 0; i < ranks.size(); ++i) floors.push_back(loads[ranks[i]] -= pool.quotas[i]);
  std::sort(floors.begin(), floors.end());
  double water = pool.bytes + floors[0], level = water;
  for (std::size_t wet = 1; wet < floors.size() && floors[wet] < level; ++wet) {
    water += floors[wet];
    level = water / static_cast<double>(wet + 1);
  }
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    pool.quotas[i] = std::max(0.0, level - loads[ranks[i]]);
    loads[ranks[i]] += pool.quotas[i];
  }
}

/// Pouring each pool again in turn converges on the most even loads there are.
void set_quotas(std::vector<Pool>& pools, Rank ranks) {
  std::vector<double> loads(ranks);
  for (int round = 0; round < kLevellingRounds; ++round) {
    for (Pool& pool : pools) pour(pool, loads);
  }
}

/// Deals the pieces of a pool against its quotas.
class Dealer {
 public:
  /// `owed` carries over from pool to pool what whole pieces could not match of the quotas.
  Dealer(const Pool& pool, const std::vector<ShardSet>& dst, int domain_size, std::vector<double>& owed)
      : dst_(dst),
        domain_size_(domain_size),
        slack_(kSlack * pool.bytes / static_cast<double>(pool.quotas.size())),
        owed_(owed) {
    for (std::size_t i = 0; i < pool.quotas.size(); ++i) {
      const Rank rank = (*pool.ranks)[i];
      owed_[rank] += pool.quotas[i];
      queue_.emplace(-owed_[rank], rank);
      domains_[rank / domain_size_].emplace(-owed_[rank], rank);
    }
  }

  bool give_to_wanter(Piece& piece) {
    return give_to_best(piece, [&](Rank wanter) { return queue_.contains({-owed_[wanter], wanter}) ? wanter : kNone; });
  }
  bool give_to_neighbour(Piece& piece) {
    return give_to_best(piece, [&](Rank wanter) {
      const auto domain = domains_.find(wanter / domain_size_);
      return domain != domains_.end() ? domain->second.begin()->second : kNone;
    });
  }
  void give_to_anyone(Piece& piece) { give(piece, queue_.begin()->second); }

 private:
  using Queue = std::set<std::pair<double, Rank>>;  // the most owed first

  template <typename Candidate>
  bool give_to_best(Piece& piece, Candidate&& candidate_for) {
    Rank best = kNone;
    for (const std::int32_t shard : piece.wanters) {
      const Rank rank = candidate_for(dst_[piece.tensor].shards[shard].rank);
      if (rank != kNone && (best == kNone || owed_[rank] > owed_[best])) best = rank;
    }
    if (best == kNone || owed_[best] <= -slack_) return false;
    give(piece, best);
    return true;
  }

  void give(Piece& piece, Rank rank) {
    piece.reader = rank;
    const double after = owed_[rank] - static_cast<double>(piece.extent.size);
    for (Queue* queue : {&queue_, &domains_[rank / domain_size_]}) {
      queue->erase({-owed_[rank], rank});
      queue->emplace(-after, rank);
    }
    owed_[rank] = after;
  }

  const std::vector<ShardSet>& dst_;
  int domain_size_;
  double slack_;
  std::vector<double>& owed_;
  Queue queue_;
  std::map<int, Queue> domains_;
};

}  // namespace

void choose_readers(const LoadJob& job, const std::vector<ShardSet>& dst, int domain_size, std::vector<Piece>& pieces) {
  std::vector<Pool> pools;
  for (const std::vector<Rank>& ranks : job.audiences)
    pools.push_back({.ranks = &ranks, .quotas = std::vector<double>(ranks.size())});
  for (Piece& piece : pieces) {
    Pool& pool = pools[job.audience_of_file[piece.chunk->file]];
    pool.pieces.push_back(&piece);
    pool.bytes += static_cast<double>(piece.extent.size);
  }
  std::erase_if(pools, [](const Pool& pool) { return pool.pieces.empty(); });
  std::stable_sort(pools.begin(), pools.end(),
                   [](const Pool& a, const Pool& b) { return a.ranks->size() < b.ranks->size(); });
  set_quotas(pools, job.ranks);

  std::vector<double> owed(job.ranks);
  for (Pool& pool : pools) {
    std::stable_sort(pool.pieces.begin(), pool.pieces.end(),
                     [](const Piece* a, const Piece* b) { return a->wanters.size() < b->wanters.size(); });
    Dealer dealer(pool, dst, domain_size, owed);
    std::vector<Piece*> unwanted, far;
    for (Piece* piece : pool.pieces) {
      if (!dealer.give_to_wanter(*piece)) unwanted.push_back(piece);
    }
    for (Piece* piece : unwanted) {
      if (!dealer.give_to_neighbour(*piece)) far.push_back(piece);
    }
    for (Piece* piece : far) dealer.give_to_anyone(*piece);
  }
}

}  // namespace meshwright
