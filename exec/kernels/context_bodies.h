#pragma once

#include <cmath>

#include "exec/kernels/layer_bodies.h"

/// What MLA and context parallelism add to attention, as bodies like those of layer_bodies.h.
namespace meshwright::kernels {

/// A task is a row.
struct LatentRotary {
  Array queries, latent, shared, qkv;
  const float* table;
  std::int64_t seq;
  int heads, plain, turned, value_width;
  bool interleaved, is_backward;

  MESHWRIGHT_ANYWHERE int width() const { return plain + turned; }
  MESHWRIGHT_ANYWHERE int latent_width() const { return plain + value_width; }
  MESHWRIGHT_ANYWHERE int row_width() const { return heads * (2 * width() + value_width); }

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    is_backward ? backward(team, row) : forward(team, row);
  }

  /// Turns the sum of `count` runs of `in`, a head apart.
  template <class Team, class View>
  MESHWRIGHT_ANYWHERE void turn(Team& team, std::int64_t row, const View& in, int from, int count, const View& out,
                                int to) const {
    const int half = turned / 2, step = interleaved ? 2 : 1, apart = interleaved ? 1 : half;
    const float* cosine = table + row % seq * turned;
    team.each(half, [&](int i) {
      float low = 0, high = 0;
      for (int run = 0; run < count; ++run) {
        low += in[from + run * width() + i * step];
        high += in[from + run * width() + i * step + apart];
      }
      const float sine = is_backward ? -cosine[half + i] : cosine[half + i];
      out.set(to + i * step, low * cosine[i] - high * sine);
      out.set(to + i * step + apart, high * cosine[i] + low * sine);
    });
  }

  template <class Team, class View>
  MESHWRIGHT_ANYWHERE static void copy(Team& team, const View& in, int from, const View& out, int to, int count) {
    team.each(count, [&](int i) { out.set(to + i, in[from + i]); });
  }

  template <class Team>
  MESHWRIGHT_ANYWHERE void forward(Team& team, std::int64_t row) const {
    const auto query = team.read(queries + row * heads * width(), heads * width());
    const auto expanded = team.read(latent + row * heads * latent_width(), heads * latent_width());
    const auto common = team.read(shared + row * turned, turned);
    const auto out = team.write(qkv + row * row_width(), row_width());
    for (int head = 0; head < heads; ++head) {
      const int own = head * width(), key = (heads + head) * width(), value = 2 * heads * width() + head * value_width;
      copy(team, query, own, out, own, plain);
      turn(team, row, query, own + plain, 1, out, own + plain);
      copy(team, expanded, head * latent_width(), out, key, plain);
      turn(team, row, common, 0, 1, out, key + plain);
      copy(team, expanded, head * latent_width() + plain, out, value, value_width);
    }
  }

  template <class Team>
  MESHWRIGHT_ANYWHERE void backward(Team& team, std::int64_t row) const {
    const auto in = team.read(qkv + row * row_width(), row_width());
    const auto query = team.write(queries + row * heads * width(), heads * width());
    const auto expanded = team.write(latent + row * heads * latent_width(), heads * latent_width());
    const auto common = team.write(shared + row * turned, turned);
    for (int head = 0; head < heads; ++head) {
      const int own = head * width(), key = (heads + head) * width(), value = 2 * heads * width() + head * value_width;
      copy(team, in, own, query, own, plain);
      turn(team, row, in, own + plain, 1, query, own + plain);
      copy(team, in, key, expanded, head * latent_width(), plain);
      copy(team, in, value, expanded, head * latent_width() + plain, value_width);
    }
    turn(team, row, in, heads * width() + plain, heads, common, 0);
  }
};

/// Merges attention to more keys into a result, by log-sum-exp. Without `block`, it only copies the result's lse to
/// `block_lse`. A task is one head of one query.
struct MergeAttention {
  Array block, out;  // [queries, heads, width]
  float* block_lse;  // [heads, queries]
  float* lse;        // [queries, heads]
  int queries, heads, width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    float* theirs = block_lse + task % heads * queries + task / heads;
    if (block.data == nullptr) return team.each(1, [&](int) { *theirs = lse[task]; });
    // Only the lane that will write it reads it.
    const float before = team.max(1, [&](int) { return lse[task]; });
    if (*theirs == -INFINITY) return;
    const float most = fmaxf(before, *theirs);
    const float kept = before == -INFINITY ? 0 : expf(before - most), added = expf(*theirs - most);
    const auto mix = [&](int, float in, float& result) { result = (kept * result + added * in) / (kept + added); };
    team.each(width, mix, reads(block + task * width), updates(out + task * width));
    team.each(1, [&](int) { lse[task] = most + logf(kept + added); });
  }
};

}  // namespace meshwright::kernels
