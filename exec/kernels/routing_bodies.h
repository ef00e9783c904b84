#pragma once

#include <cmath>

#include "exec/kernels/layer_bodies.h"

/// The choice of experts, and the order of tokens that follows from it, as bodies like those of layer_bodies.h.
namespace meshwright::kernels {

/// Work that has no loop worth sharing gives each lane an item of its own. A task is this many items.
inline constexpr int kLaneItems = 32;

template <class Team, class Function>
MESHWRIGHT_ANYWHERE void for_items(Team& team, std::int64_t task, std::int64_t items, Function function) {
  const Piece piece(task, items, kLaneItems);
  team.each(piece.size, [&](int i) { function(piece.start + i); });
}

/// Each row's experts, and then their weights.
struct Routes {
  float* data;
  int chosen;

  MESHWRIGHT_ANYWHERE float* experts(std::int64_t row) const { return data + 2 * row * chosen; }
  MESHWRIGHT_ANYWHERE float* weights(std::int64_t row) const { return experts(row) + chosen; }
  /// -1 for none, and for one that does not exist.
  MESHWRIGHT_ANYWHERE int expert(std::int64_t row, int choice, std::int64_t count) const {
    const float id = experts(row)[choice];
    return id >= 0 && id < static_cast<float>(count) ? static_cast<int>(id) : -1;
  }
};

/// Of each `period` floats, the first `marked` take `value`, and the others zero. A task is a piece.
struct FillFloats {
  float* to;
  std::int64_t count;
  int period, marked;
  float value;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    const Piece piece(task, count, kPiece);
    const auto phase = static_cast<int>(piece.start % period);
    team.each(piece.size, [&](int i) { to[piece.start + i] = (phase + i) % period < marked ? value : 0; });
  }
};

/// A task is a row.
struct RouterScores {
  Array logits;
  float* scores;
  int experts;
  bool sigmoid;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const auto in = team.read(logits + row * experts, experts);
    float* out = scores + row * experts;
    if (sigmoid) return team.each(experts, [&](int i) { out[i] = 1 / (1 + team.exp(-in[i])); });
    const float most = team.max(experts, [&](int i) { return in[i]; });
    const float total = team.sum(experts, [&](int i) { return team.exp(in[i] - most); });
    team.each(experts, [&](int i) { out[i] = team.exp(in[i] - most) / total; });
  }
};

/// An item is a row.
struct ChooseExperts {
  const float* scores;
  Array bias;
  Routes routes;
  std::int64_t rows;
  int experts, groups, kept_groups, group_top;
  std::uint32_t seed;
  bool normalize;
  float scale;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    for_items(team, task, rows, [&](std::int64_t row) { choose(row); });
  }

  /// Never NaN, so that every row finds its experts.
  MESHWRIGHT_ANYWHERE float merit(std::int64_t row, int expert) const {
    if (seed == 0) return fmaxf(scores[row * experts + expert] + (bias.data != nullptr ? bias[expert] : 0), -1e30F);
    // The finaliser of SplitMix64.
    std::uint64_t x = (static_cast<std::uint64_t>(row * experts + expert) << 20) + seed;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return static_cast<float>((x ^ (x >> 31)) >> 41);
  }

  MESHWRIGHT_ANYWHERE float group_merit(std::int64_t row, int group) const {
    float best = -INFINITY, second = -INFINITY;
    for (int size = experts / groups, i = group * size; i < (group + 1) * size; ++i) {
      const float next = merit(row, i);
      second = fmaxf(second, fminf(best, next));
      best = fmaxf(best, next);
    }
    return group_top > 1 && second > -INFINITY ? best + second : best;
  }

  /// A bit for each.
  MESHWRIGHT_ANYWHERE std::uint64_t best_groups(std::int64_t row) const {
    if (kept_groups == groups) return ~std::uint64_t{0};
    std::uint64_t kept = 0;
    for (int round = 0; round < kept_groups; ++round) {
      int winner = -1;
      float best = 0;
      for (int group = 0; group < groups; ++group) {
        if ((kept >> group & 1) != 0) continue;
        const float next = group_merit(row, group);
        if (winner >= 0 && next <= best) continue;
        winner = group;
        best = next;
      }
      kept |= std::uint64_t{1} << (winner < 0 ? 0 : winner);
    }
    return kept;
  }

  /// Each round takes the best of those that rank below the last one taken.
  MESHWRIGHT_ANYWHERE void choose(std::int64_t row) const {
    const std::uint64_t kept = best_groups(row);
    float* weights = routes.weights(row);
    float ceiling = INFINITY, total = 0;
    for (int choice = 0, last = -1; choice < routes.chosen; ++choice) {
      int winner = 0;
      float best = -INFINITY;
      for (int size = experts / groups, group = 0; group < groups; ++group) {
        for (int i = group * size; (kept >> group & 1) != 0 && i < (group + 1) * size; ++i) {
          const float next = merit(row, i);
          if (next <= best || next > ceiling || (next == ceiling && i <= last)) continue;
          winner = i;
          best = next;
        }
      }
      ceiling = best;
      last = winner;
      routes.experts(row)[choice] = static_cast<float>(winner);
      total += weights[choice] = scores[row * experts + winner];
    }
    for (int choice = 0; choice < routes.chosen; ++choice)
      weights[choice] *= normalize ? scale / (total + 1e-20F) : scale;
  }
};

/// A task is a row.
struct RouteBackward {
  const float* scores;
  Routes routes, droutes;
  Array dlogits;
  const float *counts, *loss_scale;  // or null
  int experts;
  bool sigmoid, normalize;
  float scale, balance;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const float* score = scores + row * experts;
    const float* dweight = droutes.weights(row);
    float total = 1e-20F, shared = 0;
    for (int choice = 0; choice < routes.chosen; ++choice) {
      const int expert = routes.expert(row, choice, experts);
      total += expert < 0 ? 0 : score[expert];
      shared += dweight[choice] * routes.weights(row)[choice];
    }
    float pull = 0, mean_count = 0;
    if (counts != nullptr) {
      const float all = team.sum(experts, [&](int i) { return score[i]; }) + 1e-20F;
      mean_count = team.sum(experts, [&](int i) { return counts[i] * score[i]; }) / all;
      pull = balance * *loss_scale / all;
    }
    const auto dscore = [&](int i) {
      float sum = counts != nullptr ? pull * (counts[i] - mean_count) : 0;
      for (int choice = 0; choice < routes.chosen; ++choice) {
        if (routes.experts(row)[choice] != static_cast<float>(i)) continue;
        sum += normalize ? (scale * dweight[choice] - shared) / total : scale * dweight[choice];
      }
      return sum;
    };
    const auto out = team.write(dlogits + row * experts, experts);
    if (sigmoid) return team.each(experts, [&](int i) { out.set(i, dscore(i) * score[i] * (1 - score[i])); });
    const float mean = team.sum(experts, [&](int i) { return dscore(i) * score[i]; });
    team.each(experts, [&](int i) { out.set(i, score[i] * (dscore(i) - mean)); });
  }
};

/// A stable counting sort of rows into bins, a stage a launch. Bands of rows are counted and placed side by side.
struct SortRows {
  static constexpr int kBand = 32;

  enum class Stage : std::uint8_t {
    kTally,   // an item is a band: its copies in each bin
    kScan,    // an item is a bin: where each band's copies begin within it, and its total
    kStarts,  // one item: where each bin begins
    kPlace,   // an item is a band
    kDrop,    // in place of the last two: `sorted` is the routes again, without those past `room`
    kReport,  // in place of the last two; an item is a bin, whose total goes to `sorted` as a float
  };

  Stage stage;
  Routes routes, sorted;
  std::int32_t *slots, *counts;
  std::int32_t *tallies, *starts;  // [bands, bins] and [bins]
  std::int64_t rows;
  int bins, span, modulus, bound;
  int room;  // in each bin; 0 packs them

  MESHWRIGHT_ANYWHERE std::int64_t items() const {
    return stage == Stage::kStarts ? 1 : stage == Stage::kScan || stage == Stage::kReport ? bins : pieces(rows, kBand);
  }

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    for_items(team, task, items(), [&](std::int64_t item) {
      if (stage == Stage::kScan) return scan(item);
      if (stage == Stage::kStarts) return find_starts();
      if (stage != Stage::kReport) return visit_band(item);
      sorted.data[item] = static_cast<float>(counts[item]);
    });
  }

  MESHWRIGHT_ANYWHERE int bin_of(std::int64_t row, int choice) const {
    const int expert = routes.expert(row, choice, std::int64_t{bins} * span);
    return expert < 0 ? -1 : expert / span;
  }

  MESHWRIGHT_ANYWHERE void scan(std::int64_t bin) const {
    std::int32_t total = 0;
    for (std::int64_t band = 0; band < pieces(rows, kBand); ++band) {
      const std::int32_t own = tallies[band * bins + bin];
      tallies[band * bins + bin] = total;
      total += own;
    }
    counts[bin] = total;
  }

  MESHWRIGHT_ANYWHERE void find_starts() const {
    for (int bin = 0, next = 0; bin < bins; next += counts[bin++]) {
      starts[bin] = next;
      if (room > 0) counts[bin] = room;
    }
  }

  MESHWRIGHT_ANYWHERE void visit_band(std::int64_t band) const {
    std::int32_t* tally = tallies + band * bins;
    for (int bin = 0; stage == Stage::kTally && bin < bins; ++bin) tally[bin] = 0;
    const Piece mine(band, rows, kBand);
    for (std::int64_t row = mine.start; row < mine.start + mine.size; ++row) {
      for (int choice = 0; choice < routes.chosen; ++choice) {
        const int bin = bin_of(row, choice);
        int first = span == 1 ? choice : 0;  // of the row's choices in this bin
        while (bin_of(row, first) != bin) ++first;
        const int turn = bin >= 0 && first == choice ? tally[bin]++ : -1;
        if (stage == Stage::kPlace)
          place(row, choice, first == choice ? slot_of(bin, turn) : slots[row * routes.chosen + first]);
        if (stage != Stage::kDrop) continue;
        sorted.experts(row)[choice] = turn >= 0 && turn < room ? routes.experts(row)[choice] : -1;
        sorted.weights(row)[choice] = routes.weights(row)[choice];
      }
    }
  }

  MESHWRIGHT_ANYWHERE int slot_of(int bin, int turn) const {
    return bin < 0 || (room > 0 && turn >= room) || starts[bin] + turn >= bound ? -1 : starts[bin] + turn;
  }

  MESHWRIGHT_ANYWHERE void place(std::int64_t row, int choice, int slot) const {
    slots[row * routes.chosen + choice] = slot;
    if (slot < 0) return;
    const int column = span == 1 ? 0 : choice;
    sorted.experts(slot)[column] = static_cast<float>(static_cast<int>(routes.experts(row)[choice]) % modulus);
    sorted.weights(slot)[column] = routes.weights(row)[choice];
  }
};

/// Where a row's copies lie.
struct Slots {
  const std::int32_t* data;
  int chosen, bound;

  MESHWRIGHT_ANYWHERE std::int64_t of(std::int64_t row, int choice) const {
    const int slot = data[row * chosen + choice];
    return slot >= 0 && slot < bound ? slot : -1;
  }
  /// -1 also where an earlier choice has the same copy.
  MESHWRIGHT_ANYWHERE std::int64_t distinct(std::int64_t row, int choice) const {
    for (int earlier = 0; earlier < choice; ++earlier) {
      if (data[row * chosen + earlier] == data[row * chosen + choice]) return -1;
    }
    return of(row, choice);
  }
};

/// An item is a row.
struct SortRowsBackward {
  Slots slots;
  Routes dsorted, droutes;
  std::int64_t rows;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    for_items(team, task, rows, [&](std::int64_t row) {
      for (int choice = 0; choice < slots.chosen; ++choice) {
        const std::int64_t slot = slots.of(row, choice);
        droutes.experts(row)[choice] = 0;
        droutes.weights(row)[choice] = slot < 0 ? 0 : dsorted.weights(slot)[dsorted.chosen == 1 ? 0 : choice];
      }
    });
  }
};

}  // namespace meshwright::kernels
