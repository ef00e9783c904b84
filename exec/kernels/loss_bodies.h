#pragma once

#include <cmath>

#include "exec/kernels/layer_bodies.h"

/// The arithmetic of the loss and the optimiser, as bodies like those of layer_bodies.h.
namespace meshwright::kernels {

struct LogitSummary {
  Tokens tokens;
  Array logits;
  float* summaries;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const auto count = static_cast<int>(tokens.count);
    const Array in = logits + row * count;
    const float most = team.max(
        count, [](int, float logit) { return logit; }, reads(in));
    const float total = team.sum(
        count, [&](int, float logit) { return team.exp(logit - most); }, reads(in));
    const auto target = static_cast<int>(tokens.target(row));
    team.each(1, [&](int) {
      summaries[3 * row] = most;
      summaries[3 * row + 1] = total;
      summaries[3 * row + 2] = target < 0 ? 0 : in[target];
    });
  }
};

/// Joins the parts' summaries into each row's log-sum-exp and loss. A task is a row.
struct RowLoss {
  const float* summaries;
  float *lse, *losses;
  std::int64_t rows;
  int parts;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const auto of = [&](int part) { return summaries + 3 * (part * rows + row); };
    const float most = team.max(parts, [&](int part) { return of(part)[0]; });
    const float total = team.sum(parts, [&](int part) { return of(part)[1] * team.exp(of(part)[0] - most); });
    const float target = team.sum(parts, [&](int part) { return of(part)[2]; });
    team.each(1, [&](int) {
      lse[row] = most + logf(total);
      losses[row] = most - target + logf(total);
    });
  }
};

struct CrossEntropyBackward {
  Tokens tokens;
  Array logits, dlogits;
  const float *lse, *loss_scale;
  float scale;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const auto count = static_cast<int>(tokens.count);
    const auto target = static_cast<int>(tokens.target(row));
    const float factor = scale * *loss_scale;
    const float log_total = lse[row];
    const auto back = [&](int i, float logit, float& out) {
      out = factor * (team.exp(logit - log_total) - (i == target ? 1.0F : 0.0F));
    };
    team.each(count, back, reads(logits + row * count), writes(dlogits + row * count));
  }
};

/// One level of a tree of sums: a task sums a piece, or its squares, into one element.
struct PieceSums {
  const float* x;
  float* sums;
  std::int64_t count;
  float scale;
  bool square, accumulate;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    const Piece piece(task, count, kPiece);
    const auto term = [squared = square](int, float value) { return squared ? value * value : value; };
    const float total = team.sum(piece.size, term, reads(x + piece.start));
    team.each(1, [&](int) { sums[task] = (accumulate ? sums[task] : 0) + scale * total; });
  }
};

/// A single task.
struct StepControl {
  const float* total;
  float *state, *factor;
  float interval, max_norm;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t /*task*/) const {
    team.each(1, [&](int) { decide(state[0], state[1], state[2]); });
  }

  MESHWRIGHT_ANYWHERE void decide(float& steps, float& loss_scale, float& clean_steps) const {
    if (interval > 0 && !(fabsf(*total) < INFINITY)) {
      *factor = 0;
      loss_scale = fmaxf(loss_scale / 2, 1);
      clean_steps = 0;
      return;
    }
    steps += 1;
    const float clipping = max_norm > 0 ? fminf(1, max_norm / (sqrtf(*total) / loss_scale + 1e-6F)) : 1;
    *factor = clipping / loss_scale;
    if (interval > 0 && ++clean_steps >= interval) {
      loss_scale *= 2;
      clean_steps = 0;
    }
  }
};

/// A task is a piece. The settings come as differences from one and as logarithms, which a float holds precisely.
struct AdamW {
  const float *gradient, *steps, *factor;
  float *weight, *mean, *variance;
  Array copy;
  std::int64_t count;
  float lr, mean_rate, variance_rate, log_beta1, log_beta2, epsilon, decay;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t task) const {
    const Piece piece(task, count, kPiece);
    if (*factor != 0) step(team, piece);
    if (copy.data == nullptr) return;
    team.each(
        piece.size, [](int, float from, float& to) { to = from; }, reads(weight + piece.start),
        writes(copy + piece.start));
  }

  template <class Team>
  MESHWRIGHT_ANYWHERE void step(Team& team, const Piece& piece) const {
    const float unscale = *factor;
    const float rate = lr / -expm1f(*steps * log_beta1);
    const float unbias = 1 / sqrtf(-expm1f(*steps * log_beta2));
    const auto update = [&](int, float scaled, float& m, float& v, float& w) {
      const float g = scaled * unscale;
      m += mean_rate * (g - m);
      v += variance_rate * (g * g - v);
      w = w * decay - rate * m / (sqrtf(v) * unbias + epsilon);
    };
    const std::int64_t at = piece.start;
    team.each(piece.size, update, reads(gradient + at), updates(mean + at), updates(variance + at),
              updates(weight + at));
  }
};

}  // namespace meshwright::kernels
