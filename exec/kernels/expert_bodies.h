#pragma once

#include "exec/kernels/routing_bodies.h"

/// What is done to the rows of routed tokens. In each body a task is a row.
namespace meshwright::kernels {

struct Permute {
  Array x, y;
  Slots slots;
  int width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    for (int choice = 0; choice < slots.chosen; ++choice) {
      const std::int64_t slot = slots.distinct(row, choice);
      if (slot >= 0) CopyRows{x + row * width, y + slot * width, 0, 0, width}(team, 0);
    }
  }
};

struct Unpermute {
  Array y, x;
  Slots slots;
  int width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const Array out = x + row * width;
    bool first = true;
    for (int choice = 0; choice < slots.chosen; ++choice) {
      const std::int64_t slot = slots.distinct(row, choice);
      if (slot < 0) continue;
      if (first) CopyRows{y + slot * width, out, 0, 0, width}(team, 0);
      if (!first)
        team.each(
            width, [](int, float term, float& sum) { sum += term; }, reads(y + slot * width), updates(out));
      first = false;
    }
    if (first) CopyRows{{}, out, 0, 0, width}(team, 0);
  }
};

/// With `dy`, it is the backward pass, and `y` takes the gradient of x.
struct ExpertSwiglu {
  Array x, dy, y;
  Routes routes, droutes;
  int width;
  bool weighted, padded;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const bool idle = !padded && routes.experts(row)[0] < 0;
    const float weight = weighted ? routes.weights(row)[0] : 1;
    if (dy.data == nullptr) return idle ? void() : forward(team, row, weight);
    const float dweight = idle ? 0 : backward(team, row, weight);
    team.each(1, [&](int) {
      droutes.experts(row)[0] = 0;
      droutes.weights(row)[0] = weighted ? dweight : 0;
    });
  }

  template <class Team>
  MESHWRIGHT_ANYWHERE void forward(Team& team, std::int64_t row, float weight) const {
    const auto apply = [&](int, float gate, float up, float& out) { out = gate / (1 + team.exp(-gate)) * up * weight; };
    team.each(width, apply, reads(x + 2 * row * width), reads(x + (2 * row + 1) * width), writes(y + row * width));
  }

  template <class Team>
  MESHWRIGHT_ANYWHERE float backward(Team& team, std::int64_t row, float weight) const {
    const auto apply = [&](int, float gate, float up, float gradient, float& dgate, float& dup) {
      const float sigmoid = 1 / (1 + team.exp(-gate));
      dgate = weight * gradient * up * sigmoid * (1 + gate * (1 - sigmoid));
      dup = weight * gradient * gate * sigmoid;
      return gradient * gate * sigmoid * up;
    };
    return team.sum(width, apply, reads(x + 2 * row * width), reads(x + (2 * row + 1) * width), reads(dy + row * width),
                    writes(y + 2 * row * width), writes(y + (2 * row + 1) * width));
  }
};

/// y = weight * x. For the backward pass x is the output's gradient, and `other` the forward pass's input.
struct WeighRows {
  Array x, y, other;
  Routes routes, droutes;
  int width;

  template <class Team>
  MESHWRIGHT_ANYWHERE void operator()(Team& team, std::int64_t row) const {
    const bool idle = routes.experts(row)[0] < 0;
    const float weight = routes.weights(row)[0];
    team.each(
        width, [&](int, float in, float& out) { out = idle ? 0 : weight * in; }, reads(x + row * width),
        writes(y + row * width));
    if (other.data == nullptr) return;
    const float dweight = team.sum(
        width, [](int, float a, float b) { return a * b; }, reads(x + row * width), reads(other + row * width));
    team.each(1, [&](int) {
      droutes.experts(row)[0] = 0;
      droutes.weights(row)[0] = idle ? 0 : dweight;
    });
  }
};

}  // namespace meshwright::kernels
