#pragma once

#include <map>
#include <memory>
#include <memory_resource>
#include <span>
#include <tuple>
#include <unordered_set>
#include <vector>

#include "model/base/rounding.h"
#include "model/reshard/core/view.h"
#include "model/reshard/transfers.h"

namespace meshwright::reshard {

/// Of everything that is placed in scratch.
constexpr std::int64_t kAlignment = 16;
constexpr std::int64_t aligned(std::int64_t bytes) { return round_up(bytes, kAlignment); }

/// Gathers moves into as few launches as their types and order allow.
class Copies {
 public:
  /// Later layers run after earlier ones.
  void add(const Slice& slice, const Place& from, const Place& to, int layer = 0,
           std::optional<Reduction> combine = std::nullopt, int divide = 1);
  void fill(const Slice& slice, const Place& to, double value);
  /// Takes all of the other's moves.
  void absorb(Copies& other);
  bool empty() const { return launches_.empty(); }

 private:
  friend class Emitter;
  using Key = std::tuple<int, DType, DType, std::optional<Reduction>, int, std::optional<double>>;

  std::map<Key, std::vector<Move>> launches_;
};

/// What the steps of one emit_transfers call share: the plan, its limits, and memory for boxes and views.
class Emitter {
 public:
  Emitter(Plan& plan, const TransferOptions& given);

  Rank ranks() const { return plan_.ranks(); }
  int domain_of(Rank rank) const { return options.domain_size > 0 ? rank / options.domain_size : 0; }

  /// The scratch that the rank may still use.
  std::int64_t room(Rank rank) const;
  /// Sets aside this much of the rank's scratch, until the next call.
  void hold(Rank rank, std::int64_t bytes) { held_[rank] = bytes; }
  /// Room for `bytes` at the start of a scratch buffer, which is made if it is kNone and grows as needed.
  Address scratch(Rank rank, BufferId& buffer, std::int64_t bytes);

  /// Counts towards the limit on transfers, and checks for cancellation.
  void count_transfers(std::int64_t count);
  void refuse_beyond_limit(std::int64_t count) const;

  /// A group with this list in it.
  GroupId group_of(const std::vector<Rank>& list);
  /// The group in which every rank's position is its rank.
  GroupId everyone();

  void append(Rank rank, decltype(Op::action) action);
  /// Leaves `copies` empty.
  void append(Rank rank, Copies& copies);

  /// A copy that lives as long as this does.
  template <typename Item>
  std::span<Item> keep(const Item* items, std::size_t count) {
    auto* kept = static_cast<Item*>(arena_.allocate(count * sizeof(Item), alignof(Item)));
    std::uninitialized_copy_n(items, count, kept);
    return {kept, count};
  }
  template <typename Item>
  std::span<Item> keep(const std::vector<Item>& items) {
    return keep(items.data(), items.size());
  }

  const TransferOptions& options;

 private:
  Program& program(Rank rank) { return plan_.programs[plan_.program_of_rank[rank]]; }

  Plan& plan_;
  std::vector<std::int64_t> held_;
  std::int64_t transfers_ = 0;
  std::map<std::vector<Rank>, GroupId> groups_;
  GroupId open_group_ = kNone;  // the last one made, which takes further lists that are disjoint and as long
  std::unordered_set<Rank> in_open_group_;
  GroupId everyone_ = kNone;
  std::pmr::monotonic_buffer_resource arena_;
};

}  // namespace meshwright::reshard
