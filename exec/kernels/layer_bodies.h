#pragma once

#include <cmath>

#include "exec/kernels/array.h"

/// The arithmetic of a transformer's layers, written once for CPUs and GPUs.
///
/// A body is plain data that does one of many independent tasks, usually a row. A team runs the task: a CPU's vector
/// lanes (VectorTeam) or a GPU's warp (WarpTeam). It offers
///   read, write, update(array, count)   a view with [] and set(); updating keeps the old values, if asked to
///   each, sum, max(count, function)     a loop over 0..count, in which an index always falls to the same lane
///   exp(x)
/// What a body does outside those loops is done by every lane, so it must not write there.
namespace meshwright::kernels {

/// The elements of a flat array that make one task.
inline constexpr int kPiece = 2048;

/// Token ids, [batch, seq + 1].
struct Tokens {
  const std::int64_t* ids;
  std::int64_t seq;
  std::int64_t first;  // of this rank's part of the vocabulary
  std::int64_t count;

  /// The place in this part of the row's token, or of its target, or else -1.
  MESHWRIGHT_ANYWHERE std::int64_t token(std::int64_t row) const { return place(ids[row + row / seq]); }
  MESHWRIGHT_ANYWHERE std::int64_t target(std::int64_t row) const { return place(ids[row + row / seq + 1]); }
  MESHWRIGHT_ANYWHERE std::int64_t place(std::int64_t id) const {
    return id >= first && id < first + count ? id - first : -1;
  }
};

/// A task is a row. With no `from`, it writes zeros.
struct CopyRows {
  Array from, to;
  std::int64_t from_stride, to_stride;
  int width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const auto out = team.write(to + row * to_stride, width);
    if (from.data == nullptr) return team.each(width, [&](int i) { out.set(i, 0); });
    const auto in = team.read(from + row * from_stride, width);
    team.each(width, [&](int i) { out.set(i, in[i]); });
  }
};

/// z = x + y, in rows of `width` of which the last may be short. A stride of 0 makes `y` a bias; `z` may be `x`.
struct Add {
  Array x, y, z;
  std::int64_t count, y_stride;
  int width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const Piece piece(row, count, width);
    const auto left = team.read(x + piece.start, piece.size);
    const auto right = team.read(y + row * y_stride, piece.size);
    const auto out = team.write(z + piece.start, piece.size);
    team.each(piece.size, [&](int i) { out.set(i, left[i] + right[i]); });
  }
};

/// Sums each band of rows into one row of `sums`. With `x`, the terms are dy * x * inverse. A task is a strip of a
/// band.
struct ColumnSums {
  static constexpr int kStrip = 256;

  Array dy, x;
  const float* inverse;
  float* sums;
  std::int64_t rows;
  int band, width;
  bool accumulate;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    const std::int64_t strips = pieces(width, kStrip);
    const Piece strip(task % strips, width, kStrip);
    const Piece mine(task / strips, rows, band);
    float* out = sums + task / strips * width + strip.start;
    if (!accumulate) team.each(strip.size, [&](int i) { out[i] = 0; });
    for (std::int64_t row = mine.start; row < mine.start + mine.size; ++row) {
      const auto gradient = team.read(dy + (row * width + strip.start), strip.size);
      if (x.data == nullptr) {
        team.each(strip.size, [&](int i) { out[i] += gradient[i]; });
      } else {
        const auto input = team.read(x + (row * width + strip.start), strip.size);
        const float factor = inverse[row];
        team.each(strip.size, [&](int i) { out[i] += gradient[i] * (input[i] * factor); });
      }
    }
  }
};

struct Embedding {
  Tokens tokens;
  Array table, y;
  int width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const std::int64_t token = tokens.token(row);
    CopyRows{token < 0 ? Array{} : table + token * width, y, 0, width, width}(team, row);
  }
};

/// A task owns the tokens of one residue class, so that repeated tokens need no atomics and add in a fixed order.
struct EmbeddingGradient {
  static constexpr int kClasses = 251;

  Tokens tokens;
  Array dy;
  float* dtable;
  std::int64_t rows;
  int width;
  std::int64_t padding;  // its place in this part, or -1

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t residue) const {
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t token = tokens.token(row);
      if (token % kClasses != residue || token == padding) continue;
      const auto gradient = team.read(dy + row * width, width);
      float* out = dtable + token * width;
      team.each(width, [&](int i) { out[i] += gradient[i]; });
    }
  }
};

struct RmsNorm {
  Array x, weight, y;
  float* inverse;
  int width;
  float epsilon;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const auto in = team.read(x + row * width, width);
    const auto gain = team.read(weight, width);
    const auto out = team.write(y + row * width, width);
    const float squares = team.sum(width, [&](int i) { return in[i] * in[i]; });
    const float factor = 1 / sqrtf(squares / static_cast<float>(width) + epsilon);
    team.each(width, [&](int i) { out.set(i, in[i] * factor * gain[i]); });
    team.each(1, [&](int) { inverse[row] = factor; });
  }
};

struct RmsNormBackward {
  Array x, weight, dy, dx;
  const float* inverse;
  int width;
  bool accumulate;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const auto in = team.read(x + row * width, width);
    const auto gain = team.read(weight, width);
    const auto gradient = team.read(dy + row * width, width);
    const auto out = team.update(dx + row * width, width, accumulate);
    const float factor = inverse[row];
    const float mean =
        team.sum(width, [&](int i) { return gradient[i] * gain[i] * (in[i] * factor); }) / static_cast<float>(width);
    const auto result = [&](int i) { return factor * (gradient[i] * gain[i] - in[i] * factor * mean); };
    if (accumulate) return team.each(width, [&](int i) { out.set(i, out[i] + result(i)); });
    team.each(width, [&](int i) { out.set(i, result(i)); });
  }
};

/// Fills the columns of a few frequencies, which travel in the body. A task is a position.
struct RotaryTable {
  static constexpr int kMost = 32;

  float* table;
  int half, count;
  float amplitude;
  float frequencies[kMost];

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t position) const {
    float* row = table + position * 2 * half;
    team.each(count, [&](int i) {
      const float angle = static_cast<float>(position) * frequencies[i];
      row[i] = amplitude * cosf(angle);
      row[half + i] = amplitude * sinf(angle);
    });
  }
};

struct Rotary {
  Array x, y;
  const float* table;
  std::int64_t seq;
  int heads, turned, width;
  float sign;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const int half = width / 2;
    const float* cosine = table + row % seq * width;
    const float* sine = cosine + half;
    const auto in = team.read(x + row * heads * width, heads * width);
    const auto out = team.write(y + row * heads * width, heads * width);
    const int end = turned * width;
    for (int low = 0, high = half; low < end; low += width, high += width) {
      team.each(half, [&](int i) {
        out.set(low + i, in[low + i] * cosine[i] - in[high + i] * (sign * sine[i]));
        out.set(high + i, in[high + i] * cosine[i] + in[low + i] * (sign * sine[i]));
      });
    }
    team.each(heads * width - end, [&](int i) { out.set(end + i, in[end + i]); });
  }
};

struct Swiglu {
  Array x, y;
  int width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const auto gate = team.read(x + 2 * row * width, width);
    const auto up = team.read(x + (2 * row + 1) * width, width);
    const auto out = team.write(y + row * width, width);
    team.each(width, [&](int i) { out.set(i, gate[i] / (1 + team.exp(-gate[i])) * up[i]); });
  }
};

struct SwigluBackward {
  Array x, dy, dx;
  int width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const auto gate = team.read(x + 2 * row * width, width);
    const auto up = team.read(x + (2 * row + 1) * width, width);
    const auto gradient = team.read(dy + row * width, width);
    const auto dgate = team.write(dx + 2 * row * width, width);
    const auto dup = team.write(dx + (2 * row + 1) * width, width);
    team.each(width, [&](int i) {
      const float sigmoid = 1 / (1 + team.exp(-gate[i]));
      dgate.set(i, gradient[i] * up[i] * sigmoid * (1 + gate[i] * (1 - sigmoid)));
      dup.set(i, gradient[i] * gate[i] * sigmoid);
    });
  }
};

/// Attention scores, [heads, queries, keys], for a tile of queries and every key that one of them sees.
/// A task is one query of one head.
struct ScoreTile {
  int queries, keys, window;
  std::int64_t lse_stride;  // between heads

  /// The task's query sees the keys from `begin` to `end`.
  MESHWRIGHT_ANYWHERE int end(std::int64_t task) const { return keys - queries + static_cast<int>(task % queries) + 1; }
  MESHWRIGHT_ANYWHERE int begin(std::int64_t task) const { return end(task) > window ? end(task) - window : 0; }
  MESHWRIGHT_ANYWHERE std::int64_t lse_index(std::int64_t task) const {
    return task / queries * lse_stride + task % queries;
  }

  template <class Team, class View>
  MESHWRIGHT_ANYWHERE void mask(Team& team, std::int64_t task, const View& row) const {
    const int stop = end(task);
    team.each(begin(task), [&](int i) { row.set(i, 0); });
    team.each(keys - stop, [&](int i) { row.set(stop + i, 0); });
  }
};

/// It spoils the scores. `weights` may be the same memory if it is float32.
struct Softmax {
  ScoreTile tile;
  float* scores;
  Array weights;
  float* lse;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    const int begin = tile.begin(task);
    const int count = tile.end(task) - begin;
    float* seen = scores + task * tile.keys + begin;
    const float most = team.max(count, [&](int i) { return seen[i]; });
    const float total = team.sum(count, [&](int i) { return seen[i] = team.exp(seen[i] - most); });
    const auto out = team.write(weights + task * tile.keys, tile.keys);
    const float share = 1 / total;
    team.each(count, [&](int i) { out.set(begin + i, seen[i] * share); });
    tile.mask(team, task, out);
    team.each(1, [&](int) { lse[tile.lse_index(task)] = most + logf(total); });
  }
};

/// Recomputes the weights, and turns their gradient into that of the scores. Both may be in place, as above.
struct SoftmaxBackward {
  ScoreTile tile;
  const float *scores, *dweights, *lse;
  Array out, dout, weights, dscores;
  std::int64_t head_stride, query_stride;  // of out and dout
  int width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    const std::int64_t at = task / tile.queries * head_stride + task % tile.queries * query_stride;
    const auto result = team.read(out + at, width);
    const auto gradient = team.read(dout + at, width);
    const float mean = team.sum(width, [&](int i) { return result[i] * gradient[i]; });
    const float log_total = lse[tile.lse_index(task)];
    const int begin = tile.begin(task);
    const float* score = scores + task * tile.keys + begin;
    const float* dweight = dweights + task * tile.keys + begin;
    const auto weight_row = team.write(weights + task * tile.keys, tile.keys);
    const auto dscore_row = team.write(dscores + task * tile.keys, tile.keys);
    team.each(tile.end(task) - begin, [&](int i) {
      const float weight = team.exp(score[i] - log_total);
      weight_row.set(begin + i, weight);
      dscore_row.set(begin + i, weight * (dweight[i] - mean));
    });
    tile.mask(team, task, weight_row);
    tile.mask(team, task, dscore_row);
  }
};

}  // namespace meshwright::kernels
