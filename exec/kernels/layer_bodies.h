#pragma once

#include <cmath>

#include "exec/kernels/array.h"

/// The arithmetic of a transformer's layers, written once for CPUs and GPUs.
///
/// A body is plain data that does one of many independent tasks, usually a row. A team runs the task: a CPU's vector
/// lanes (VectorTeam) or a GPU's warp (WarpTeam). It offers
///   each, sum, max(count, function, operands...)   a loop over 0..count that calls function(index, elements...),
///                                                  with operands from reads(), writes() and updates()
///   side_by_side(rows, width, function)   function(part of the team, row) for rows too short to occupy all of it;
///                                         the part offers only each()
///   read, write, update(array, count)     a view with [] and set(), for irregular access; updating keeps the old
///                                         values, if asked to
///   exp(x)
/// A GPU moves a loop's operands 16 bytes at a time, and a view's elements one by one. An index falls to the same lane
/// in all loops with operands, and to another, again the same, in all without. What a body does outside the loops is
/// done by every lane, so it must not write there.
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
    const auto out = writes(to + row * to_stride);
    if (from.data == nullptr)
      return team.each(
          width, [](int, float& y) { y = 0; }, out);
    team.each(
        width, [](int, float x, float& y) { y = x; }, reads(from + row * from_stride), out);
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
    team.each(
        piece.size, [](int, float left, float right, float& sum) { sum = left + right; }, reads(x + piece.start),
        reads(y + row * y_stride), writes(z + piece.start));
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
    if (!accumulate)
      team.each(
          strip.size, [](int, float& sum) { sum = 0; }, writes(out));
    for (std::int64_t row = mine.start; row < mine.start + mine.size; ++row) {
      const std::int64_t at = row * width + strip.start;
      if (x.data == nullptr) {
        team.each(
            strip.size, [](int, float term, float& sum) { sum += term; }, reads(dy + at), updates(out));
      } else {
        const float factor = inverse[row];
        team.each(
            strip.size, [=](int, float gradient, float in, float& sum) { sum += gradient * (in * factor); },
            reads(dy + at), reads(x + at), updates(out));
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
      team.each(
          width, [](int, float term, float& sum) { sum += term; }, reads(dy + row * width),
          updates(dtable + token * width));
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
    const auto in = reads(x + row * width);
    const float squares = team.sum(
        width, [](int, float value) { return value * value; }, in);
    const float factor = 1 / sqrtf(squares / static_cast<float>(width) + epsilon);
    team.each(
        width, [=](int, float value, float gain, float& out) { out = value * factor * gain; }, in, reads(weight),
        writes(y + row * width));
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
    const auto in = reads(x + row * width), gains = reads(weight), gradients = reads(dy + row * width);
    const float factor = inverse[row];
    const auto term = [=](int, float value, float gain, float gradient) { return gradient * gain * (value * factor); };
    const float mean = team.sum(width, term, in, gains, gradients) / static_cast<float>(width);
    const auto result = [=](float value, float scaled) { return factor * (scaled - value * factor * mean); };
    const auto add = [=](int, float value, float gain, float gradient, float& out) {
      out += result(value, gradient * gain);
    };
    const auto set = [=](int, float value, float gain, float gradient, float& out) {
      out = result(value, gradient * gain);
    };
    if (accumulate) return team.each(width, add, in, gains, gradients, updates(dx + row * width));
    team.each(width, set, in, gains, gradients, writes(dx + row * width));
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
    const float* cosines = table + row % seq * width;
    const Array in = x + row * heads * width, out = y + row * heads * width;
    const auto turn = [way = sign](int, float low, float high, float cosine, float sine, float& new_low,
                                   float& new_high) {
      new_low = low * cosine - high * (way * sine);
      new_high = high * cosine + low * (way * sine);
    };
    team.side_by_side(turned, half, [&](auto& few, std::int64_t head) {
      const std::int64_t low = head * width, high = low + half;
      few.each(half, turn, reads(in + low), reads(in + high), reads(cosines), reads(cosines + half), writes(out + low),
               writes(out + high));
    });
    const int end = turned * width;
    CopyRows{in + end, out + end, 0, 0, heads * width - end}(team, 0);
  }
};

struct Swiglu {
  Array x, y;
  int width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    team.each(
        width, [&](int, float gate, float up, float& out) { out = gate / (1 + team.exp(-gate)) * up; },
        reads(x + 2 * row * width), reads(x + (2 * row + 1) * width), writes(y + row * width));
  }
};

struct SwigluBackward {
  Array x, dy, dx;
  int width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const auto back = [&](int, float gate, float up, float gradient, float& dgate, float& dup) {
      const float sigmoid = 1 / (1 + team.exp(-gate));
      dgate = gradient * up * sigmoid * (1 + gate * (1 - sigmoid));
      dup = gradient * gate * sigmoid;
    };
    const std::int64_t gates = 2 * row * width, ups = gates + width;
    team.each(width, back, reads(x + gates), reads(x + ups), reads(dy + row * width), writes(dx + gates),
              writes(dx + ups));
  }
};

}  // namespace meshwright::kernels
