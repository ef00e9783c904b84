#pragma once

#include <cmath>

#include "exec/kernels/array.h"

/// What attention does between its matrix products, as bodies like those of layer_bodies.h.
///
/// An item is one key head of one sample. The products work on packed copies, [items, positions, members, pitch], in
/// which the query heads that share a key head are the members. So one batched product serves all heads.
namespace meshwright::kernels {

/// [batch * positions, heads, width]. Strides count elements.
struct Heads {
  Array at;
  std::int64_t row_stride = 0, head_stride = 0;
};

/// Consecutive items of a batch.
struct Items {
  std::int64_t first;
  int kv_heads;

  /// The first of the item's heads at that position.
  MESHWRIGHT_ANYWHERE Array at(const Heads& heads, std::int64_t item, int positions, int members,
                               std::int64_t position) const {
    const std::int64_t sample = (first + item) / kv_heads, head = (first + item) % kv_heads * members;
    return heads.at + ((sample * positions + position) * heads.row_stride + head * heads.head_stride);
  }
};

/// A tensor and its packed copy, which has `padded` positions.
struct Packing {
  Heads heads;
  Array packed;
  int positions, padded, members, width;
};

/// Packs several tensors, and fills the padding with zeros. A task is a position of an item.
struct PackHeads {
  static constexpr int kMost = 6;

  Items items;
  int positions, pitch, count;
  Packing parts[kMost];

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    const std::int64_t item = task / positions, position = task % positions;
    for (int index = 0; index < count; ++index) {
      const Packing part = parts[index];
      if (position >= part.padded) continue;
      const int width = position < part.positions ? part.width : 0;
      const Array from = width > 0 ? items.at(part.heads, item, part.positions, part.members, position) : part.packed;
      const Array to = part.packed + (item * part.padded + position) * part.members * pitch;
      team.side_by_side(part.members, pitch, [&](auto& few, std::int64_t member) {
        few.each(
            width, [](int, float x, float& y) { y = x; }, reads(from + member * part.heads.head_stride),
            writes(to + member * pitch));
        few.each(
            pitch - width, [](int, float& y) { y = 0; }, writes(to + (member * pitch + width)));
      });
    }
  }
};

/// The way back, from float32. Each part has a factor, and each packed row may have one too.
struct UnpackHeads {
  static constexpr int kMost = 3;

  Items items;
  int positions, pitch, count;
  bool accumulate;
  const float* row_factors;
  float factors[kMost];
  Packing parts[kMost];

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    const std::int64_t item = task / positions, position = task % positions;
    for (int index = 0; index < count; ++index) {
      const Packing part = parts[index];
      if (position >= part.positions) continue;
      const Array first = items.at(part.heads, item, part.positions, part.members, position);
      team.side_by_side(part.members, part.width, [&](auto& few, std::int64_t member) {
        const std::int64_t row = (item * part.padded + position) * part.members + member;
        const float factor = factors[index] * (row_factors != nullptr ? row_factors[row] : 1);
        const auto from = reads(static_cast<const float*>(part.packed.data) + row * pitch);
        const Array to = first + member * part.heads.head_stride;
        if (accumulate) {
          return few.each(
              part.width, [=](int, float x, float& y) { y += factor * x; }, from, updates(to));
        }
        few.each(
            part.width, [=](int, float x, float& y) { y = factor * x; }, from, writes(to));
      });
    }
  }
};

/// Of keys and widths, so that every row of a product starts on 16 bytes.
inline constexpr int kAlignment = 8;

/// Some keys, with the bounds rounded outwards beside the true ones.
struct KeyRange {
  int begin, end;

  MESHWRIGHT_ANYWHERE int low() const { return begin / kAlignment * kAlignment; }
  MESHWRIGHT_ANYWHERE int high() const { return (end + kAlignment - 1) / kAlignment * kAlignment; }
  /// Counted from low().
  MESHWRIGHT_ANYWHERE bool holds(int index) const { return index >= begin - low() && index < end - low(); }
};

struct Mask {
  int keys;
  bool causal;
  std::int64_t offset, window;

  MESHWRIGHT_ANYWHERE int within(std::int64_t key) const { return key < 0 ? 0 : key > keys ? keys : int(key); }
  MESHWRIGHT_ANYWHERE KeyRange seen_by(std::int64_t query) const {
    return {within(query + offset + 1 - window), causal ? within(query + offset + 1) : keys};
  }
};

/// Scores, [items, queries, members, keys], for a tile of queries and every key that one of them sees.
/// A task is one row.
struct ScoreTile {
  Items items;
  Mask mask;
  int all_queries, members;
  int first_query, queries, first_key, keys;
  float scale;

  struct Row {
    std::int64_t item;
    int query, member;
    KeyRange seen;  // within the tile
  };

  MESHWRIGHT_ANYWHERE Row row(std::int64_t task) const {
    const int query = first_query + static_cast<int>(task / members % queries);
    const KeyRange seen = mask.seen_by(query);
    return {task / members / queries, query, static_cast<int>(task % members),
            seen.begin < seen.end ? KeyRange{seen.begin - first_key, seen.end - first_key} : KeyRange{0, 0}};
  }
  MESHWRIGHT_ANYWHERE std::int64_t lse_index(const Row& of) const {
    return ((items.first + of.item) * members + of.member) * all_queries + of.query;
  }

  template <class Team>
  MESHWRIGHT_ANYWHERE void clear_around(Team& team, const KeyRange& seen, Array values) const {
    const auto clear = [](int, float& y) { y = 0; };
    team.each(seen.low(), clear, writes(values));
    team.each(keys - seen.high(), clear, writes(values + seen.high()));
  }
};

/// The probabilities are left undivided, which spares a pass: `shares` gets each packed row's factor. They may take
/// the scores' memory if they are float32.
struct Softmax {
  ScoreTile tile;
  const float* scores;
  Array probabilities;
  float *shares, *lse;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    const ScoreTile::Row row = tile.row(task);
    const KeyRange seen = row.seen;
    const float scale = tile.scale;
    const std::int64_t at = task * tile.keys + seen.low();
    const int count = seen.high() - seen.low();
    const float most = team.max(
        count, [=](int i, float score) { return seen.holds(i) ? scale * score : -INFINITY; }, reads(scores + at));
    const float total = team.sum(
        count, [&](int i, float score, float& p) { return p = seen.holds(i) ? team.exp(scale * score - most) : 0; },
        reads(scores + at), writes(probabilities + at));
    tile.clear_around(team, seen, probabilities + task * tile.keys);
    team.each(1, [&](int) {
      shares[(row.item * tile.all_queries + row.query) * tile.members + row.member] = count > 0 ? 1 / total : 0;
      lse[tile.lse_index(row)] = most + logf(total);
    });
  }
};

/// Recomputes the probabilities, and turns their gradient into that of the scaled scores. Both may be in place, as
/// above.
struct SoftmaxBackward {
  ScoreTile tile;
  const float *scores, *dprobabilities, *lse;
  Heads out, dout;
  int width;
  Array dscores, probabilities;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    const ScoreTile::Row row = tile.row(task);
    const auto of_row = [&](const Heads& heads) {
      return reads(tile.items.at(heads, row.item, tile.all_queries, tile.members, row.query) +
                   row.member * heads.head_stride);
    };
    const float mean = team.sum(
        width, [](int, float result, float gradient) { return result * gradient; }, of_row(out), of_row(dout));
    const KeyRange seen = row.seen;
    const float scale = tile.scale, log_total = lse[tile.lse_index(row)];
    const std::int64_t at = task * tile.keys + seen.low();
    team.each(
        seen.high() - seen.low(),
        [&](int i, float score, float dp, float& dscore, float& probability) {
          const float p = seen.holds(i) ? team.exp(scale * score - log_total) : 0;
          dscore = p * (dp - mean);
          probability = p;
        },
        reads(scores + at), reads(dprobabilities + at), writes(dscores + at), writes(probabilities + at));
    tile.clear_around(team, seen, dscores + task * tile.keys);
    tile.clear_around(team, seen, probabilities + task * tile.keys);
  }
};

}  // namespace meshwright::kernels
