#include "sim/engine/folding.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "sim/engine/mix.h"

namespace meshwright::engine {
namespace {

/// Sums of mixed colours stand for multisets.
using Colour = std::uint64_t;
using Colours = std::vector<Colour>;

// A difference that is still spreading after this many rounds, as along a ring, leaves little to fold.
constexpr int kMostRounds = 256;

Colour colour_of(double value) { return mix(0, std::bit_cast<Colour>(value)); }

Partition singletons(std::size_t count) {
  Partition partition{.class_of = std::vector<std::int32_t>(count), .size = std::vector<std::int32_t>(count, 1)};
  std::iota(partition.class_of.begin(), partition.class_of.end(), 0);
  partition.first = partition.class_of;
  return partition;
}

Partition partition_by(const Colours& colours) {
  Partition partition{.class_of = std::vector<std::int32_t>(colours.size())};
  std::vector<std::int32_t> table(std::bit_ceil(2 * colours.size() + 1), kNone);
  const std::size_t mask = table.size() - 1;
  for (std::int32_t item = 0; item < std::ssize(colours); ++item) {
    std::size_t slot = colours[item] & mask;
    while (table[slot] != kNone && colours[partition.first[table[slot]]] != colours[item]) slot = (slot + 1) & mask;
    if (table[slot] == kNone) {
      table[slot] = partition.classes();
      partition.first.push_back(item);
      partition.size.push_back(0);
    }
    partition.class_of[item] = table[slot];
    ++partition.size[table[slot]];
  }
  return partition;
}

class Refiner {
 public:
  Refiner(const Plan& plan, const Outlines& outlines, const Wiring& wiring, const Fabric& fabric)
      : wiring_(wiring), channels_(wiring.channels) {
    colour_ranks(plan, outlines, fabric);
    for (const Wiring::Path& path : wiring.paths) {
      const Colour times = mix(colour_of(path.latency_s), colour_of(path.floor_s));
      channels_[path.channel] += mix(mix(times, colour_of(path.fair_bytes)), path.message);
    }
    for (const LinkId link : wiring.links) {
      links_.push_back(mix(colour_of(fabric.capacity(link)), std::hash<std::string_view>()(fabric.link_kind(link))));
    }
  }

  Folding round() {
    gather();
    spread();
    return {partition_by(ranks_), partition_by(channels_), partition_by(links_)};
  }

 private:
  // Two ports that lead to one channel or communicator share its order, so ranks must also agree on which ports those
  // are.
  void colour_ranks(const Plan& plan, const Outlines& outlines, const Fabric& fabric) {
    std::vector<std::int64_t> last_port(2 * static_cast<std::size_t>(wiring_.channels), kNone);
    std::vector<std::int64_t> last_of_communicator(wiring_.communicators + 1, kNone);
    for (Rank rank = 0; rank < plan.ranks(); ++rank) {
      Colour colour = mix(colour_of(fabric.slowdown(rank)), plan.program_of_rank[rank]);
      const std::int64_t first = wiring_.first_port[rank];
      std::int64_t at = first;
      for (const Port& port : outlines.programs[plan.program_of_rank[rank]].ports) {
        const ChannelId channel = wiring_.channel_of_port[at];
        for (std::int64_t* last : {&last_port[2 * channel + (port.kind == Port::Kind::kReceive ? 1 : 0)],
                                   &last_of_communicator[wiring_.communicator_of_channel[channel] + 1]}) {
          colour = mix(colour, *last >= first ? at - *last : 0);
          *last = at;
        }
        ++at;
      }
      ranks_.push_back(colour);
    }
  }

  static Colour label_of(const Wiring::Path& path, const Demand::Load& load) {
    return std::bit_cast<Colour>(load.bytes) + static_cast<Colour>(path.message) * 0xd6e8feb86659fd93;
  }

  void gather() {
    for (Colour& colour : channels_) colour = mix(colour, 0);
    for (Rank rank = 0; rank < std::ssize(ranks_); ++rank) {
      Colour port = 0;
      for (const ChannelId channel : wiring_.channels_of(rank)) channels_[channel] += mix(ranks_[rank], port++);
    }
    for (const Wiring::Path& path : wiring_.paths) {
      Colour sum = 0;
      for (const Demand::Load& load : wiring_.loads_of(path)) sum += mix(links_[load.link], label_of(path, load));
      channels_[path.channel] += sum;
    }
  }

  void spread() {
    for (Rank rank = 0; rank < std::ssize(ranks_); ++rank) {
      for (const ChannelId channel : wiring_.channels_of(rank)) ranks_[rank] = mix(ranks_[rank], channels_[channel]);
    }
    for (Colour& colour : links_) colour = mix(colour, 0);
    for (const Wiring::Path& path : wiring_.paths) {
      const Colour channel = channels_[path.channel];
      for (const Demand::Load& load : wiring_.loads_of(path)) links_[load.link] += mix(channel, label_of(path, load));
    }
  }

  const Wiring& wiring_;
  Colours ranks_, channels_, links_;
};

// Only the ranks that have nothing to do share a class.
Folding fold_idle_ranks(const Plan& plan, const Wiring& wiring) {
  Colours colours(plan.ranks());
  for (Rank rank = 0; rank < plan.ranks(); ++rank) {
    colours[rank] = mix(plan.program_of_rank[rank], plan.program_of(rank).ops().empty() ? 0 : rank);
  }
  return {partition_by(colours), singletons(wiring.channels), singletons(wiring.links.size())};
}

bool shares_programs(const Plan& plan) {
  std::vector<bool> used(plan.programs.size());
  for (const std::int32_t program : plan.program_of_rank) {
    if (used[program] && !plan.programs[program].ops().empty()) return true;
    used[program] = true;
  }
  return false;
}

}  // namespace

Folding unfolded(const Plan& plan, const Wiring& wiring) {
  return {singletons(plan.ranks()), singletons(wiring.channels), singletons(wiring.links.size())};
}

Folding fold(const Plan& plan, const Outlines& outlines, const Wiring& wiring, const Fabric& fabric,
             CancelToken cancel) {
  if (!shares_programs(plan)) return fold_idle_ranks(plan, wiring);
  Refiner refiner(plan, outlines, wiring, fabric);
  std::int64_t known = 0;
  for (int round = 0; round < kMostRounds; ++round) {
    cancel.check();
    Folding folding = refiner.round();
    if (folding.ranks.classes() == plan.ranks()) break;
    // Channels take their colours from ranks and links alone, so they cannot split again unless those have.
    const std::int64_t classes = std::int64_t{folding.ranks.classes()} + folding.links.classes();
    if (classes == known) return folding;
    known = classes;
  }
  return fold_idle_ranks(plan, wiring);
}

}  // namespace meshwright::engine
