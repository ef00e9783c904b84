#include "model/plan/verify/rendezvous.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>

#include "model/plan/verify/lockstep_classes.h"
#include "model/plan/verify/structure.h"

namespace meshwright::verification {
namespace {

constexpr std::size_t kWaitsShown = 6;

// One direction of a posted exchange: its transfers in order of peer, then of issue.
class Posted {
 public:
  Posted() = default;
  Posted(const std::vector<Transfer>& transfers, std::int32_t members) : taken_(transfers.size()) {
    for (const Transfer& transfer : transfers)
      open_.emplace_back((transfer.peer % members + members) % members, &transfer);
    std::sort(open_.begin(), open_.end());
  }

  std::size_t size() const { return open_.size(); }
  const Transfer* open(std::size_t index) const { return taken_[index] ? nullptr : open_[index].second; }
  void take(std::size_t index) { taken_[index] = true; }
  /// The first open transfer with this peer; size() if there is none.
  std::size_t first_for(std::int32_t peer) const {
    const auto before = [&](const auto& entry) {
      return entry.first < peer || (entry.first == peer && taken_[&entry - open_.data()]);
    };
    const auto found = std::partition_point(open_.begin(), open_.end(), before);
    return found != open_.end() && found->first == peer ? found - open_.begin() : size();
  }

 private:
  std::vector<std::pair<std::int32_t, const Transfer*>> open_;
  std::vector<bool> taken_;
};

class Rendezvous {
 public:
  Rendezvous(const FlatPlan& flat, Witness* witness)
      : flat_(flat), witness_(witness), communicators_(number_communicators(flat.plan)), class_of_(flat.plan.ranks()) {
    std::iota(class_of_.begin(), class_of_.end(), 0);
    if (witness == nullptr && flat.plan.programs.size() < class_of_.size()) {
      class_of_ = lockstep_classes(flat, communicators_);
    }
    for (Rank rank = 0; rank < flat.plan.ranks(); ++rank) {
      if (class_of_[rank] == std::ssize(players_)) players_.push_back({.rank = rank});
    }
  }

  void play(Section section) {
    section_ = section;
    for (auto player = players_.rbegin(); player != players_.rend(); ++player) {
      player->next = 0;
      ready_.push_back(&*player);
    }
    while (!ready_.empty()) {
      flat_.cancel.check();
      Player& player = *ready_.back();
      ready_.pop_back();
      advance(player);
    }
    for (const Player& player : players_) {
      if (player.blocked != nullptr) report_deadlock(player.rank);
    }
  }

 private:
  struct Player {
    Rank rank = 0;
    OpIndex next = 0;
    const Op* blocked = nullptr;
    Posted sends;
    Posted receives;
    std::size_t open = 0;
  };
  // One member of each class in a communicator, and where the search for an absent one last stopped.
  struct Roll {
    std::vector<Rank> members;
    std::size_t cursor = 0;
  };

  Player& player_of(Rank rank) { return players_[class_of_[rank]]; }
  std::string where(Rank rank) { return flat_.describe(rank, section_, player_of(rank).next); }
  std::int32_t communicator(GroupId group, Rank rank) const {
    return communicators_[group][flat_.membership.seat(group, rank).list];
  }
  // The rank's current op, if that is an `Action` on this communicator.
  template <typename Action>
  const Action* waiting_in(Rank rank, std::int32_t wanted) {
    const Op* op = player_of(rank).blocked;
    const Action* action = op != nullptr ? std::get_if<Action>(&op->action) : nullptr;
    return action != nullptr && communicator(action->group, rank) == wanted ? action : nullptr;
  }
  void release(Player& player) {
    player.blocked = nullptr;
    ++player.next;
    ready_.push_back(&player);
  }

  void advance(Player& player) {
    const std::vector<Op>& ops = flat_.program_of(player.rank).ops(section_);
    for (; player.next < std::ssize(ops); ++player.next) {
      const Op& op = ops[player.next];
      if (const auto* collective = std::get_if<Collective>(&op.action)) {
        player.blocked = &op;
        return arrive(player, *collective);
      }
      if (const auto* exchange = std::get_if<Exchange>(&op.action)) {
        player.blocked = &op;
        return post(player, *exchange);
      }
      const auto* copy = std::get_if<Copy>(&op.action);
      if (copy != nullptr && witness_ != nullptr) witness_->copy(player.rank, *copy);
    }
  }

  std::optional<Rank> absent_member(const Collective& collective, Rank rank) {
    const std::int32_t id = communicator(collective.group, rank);
    Roll& roll = rolls_[id];
    if (roll.members.empty()) {
      std::set<std::int32_t> seen;
      for (const Rank member : flat_.membership.members(collective.group, rank)) {
        if (seen.insert(class_of_[member]).second) roll.members.push_back(member);
      }
    }
    for (std::size_t tried = 0; tried < roll.members.size(); ++tried) {
      if (waiting_in<Collective>(roll.members[roll.cursor], id) == nullptr) return roll.members[roll.cursor];
      roll.cursor = (roll.cursor + 1) % roll.members.size();
    }
    return std::nullopt;
  }

  void arrive(const Player& player, const Collective& mine) {
    if (absent_member(mine, player.rank)) return;
    const std::int32_t id = communicator(mine.group, player.rank);
    const std::vector<Rank>& members = rolls_[id].members;
    const auto terms = [](const Collective& c) {
      return std::tuple(c.kind, c.count, c.dtype, c.reduction, c.root, c.ragged ? c.ragged->row : 0);
    };
    std::vector<const Collective*> parts;
    for (const Rank member : members) {
      parts.push_back(waiting_in<Collective>(member, id));
      if (terms(*parts.back()) != terms(mine))
        throw PlanFault("{} disagrees with {}", where(player.rank), where(member));
    }
    if (witness_ != nullptr) witness_->collective(members, parts);
    for (const Rank member : members) release(player_of(member));
  }

  void post(Player& player, const Exchange& exchange) {
    const auto members = static_cast<std::int32_t>(flat_.membership.members(exchange.group, player.rank).size());
    player.sends = Posted(exchange.sends, members);
    player.receives = Posted(exchange.receives, members);
    player.open = exchange.sends.size() + exchange.receives.size();
    if (player.open == 0) return release(player);
    for (std::size_t index = 0; index < player.sends.size(); ++index) match(player, exchange, true, index);
    for (std::size_t index = 0; index < player.receives.size(); ++index) match(player, exchange, false, index);
  }

  void match(Player& player, const Exchange& exchange, bool sending, std::size_t index) {
    Posted& mine = sending ? player.sends : player.receives;
    const Transfer* transfer = mine.open(index);
    if (transfer == nullptr) return;
    const Rank peer = flat_.membership.peer(exchange, *transfer, player.rank);
    const auto* answer = waiting_in<Exchange>(peer, communicator(exchange.group, player.rank));
    if (answer == nullptr) return;
    const auto members = static_cast<std::int32_t>(flat_.membership.members(exchange.group, player.rank).size());
    const std::int32_t origin = answer->relative ? flat_.membership.seat(answer->group, peer).position : 0;
    const std::int32_t position = flat_.membership.seat(exchange.group, player.rank).position;
    Player& other = player_of(peer);
    Posted& theirs = sending ? other.receives : other.sends;
    const std::size_t found = theirs.first_for((position - origin + members) % members);
    if (found == theirs.size()) return;
    const Transfer& counterpart = *theirs.open(found);
    if (counterpart.bytes != transfer->bytes) {
      throw PlanFault("a transfer has {} bytes in {}, but {} in {}", transfer->bytes, where(player.rank),
                      counterpart.bytes, where(peer));
    }
    if (witness_ != nullptr && sending) witness_->transfer(player.rank, *transfer, peer, counterpart);
    if (witness_ != nullptr && !sending) witness_->transfer(peer, counterpart, player.rank, *transfer);
    mine.take(index);
    theirs.take(found);
    if (--other.open == 0) release(other);
    if (--player.open == 0) release(player);
  }

  Rank awaited_by(Rank rank) {
    const Player& player = player_of(rank);
    if (const auto* collective = std::get_if<Collective>(&player.blocked->action)) {
      return absent_member(*collective, rank).value_or(rank);
    }
    for (const Posted* posted : {&player.sends, &player.receives}) {
      for (std::size_t index = 0; index < posted->size(); ++index) {
        const Transfer* transfer = posted->open(index);
        if (transfer != nullptr)
          return flat_.membership.peer(std::get<Exchange>(player.blocked->action), *transfer, rank);
      }
    }
    return rank;
  }

  [[noreturn]] void report_deadlock(Rank rank) {
    std::string chain;
    std::set<Rank> seen;
    while (player_of(rank).blocked != nullptr && seen.size() < kWaitsShown && seen.insert(rank).second) {
      chain += where(rank) + " waits for ";
      rank = awaited_by(rank);
    }
    const bool ended = player_of(rank).blocked == nullptr;
    throw PlanFault("deadlock: {}rank {}{}", chain, rank, ended ? ", which has nothing left to do" : "");
  }

  const FlatPlan& flat_;
  Witness* witness_;
  Communicators communicators_;
  std::vector<std::int32_t> class_of_;
  std::vector<Player> players_;
  std::vector<Player*> ready_;
  std::unordered_map<std::int32_t, Roll> rolls_;
  Section section_ = Section::kSetup;
};

}  // namespace

void check_rendezvous(const FlatPlan& flat, Witness* witness) {
  Rendezvous rendezvous(flat, witness);
  for (const Section section : kSections) rendezvous.play(section);
}

}  // namespace meshwright::verification
