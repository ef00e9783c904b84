#include "model/nn/modules/dispatch.h"

#include <algorithm>
#include <cmath>

#include "model/nn/operators.h"
#include "model/plan/kernel_signature.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

using Dispatcher = MoeOptions::Dispatcher;
using Leg = Dispatch::Leg;

/// The chance that `drawn` of `all`, taken without replacement, are none of the `marked`.
double chance_to_miss(double all, double marked, std::int64_t drawn) {
  double chance = 1;
  for (std::int64_t i = 0; i < drawn && chance > 0; ++i)
    chance *= std::max(0.0, all - marked - static_cast<double>(i)) / (all - static_cast<double>(i));
  return chance;
}

double ways(double all, std::int64_t taken) {
  double count = 1;
  for (std::int64_t i = 0; i < taken; ++i)
    count *= std::max(0.0, all - static_cast<double>(i)) / static_cast<double>(i + 1);
  return count;
}

std::int64_t at_least(double rows) { return static_cast<std::int64_t>(std::ceil(rows - 1e-9)); }

/// Copies rows to their slots, or `back`, sums the copies.
Matrix move_rows(Builder& b, const Leg& leg, const Matrix& x, bool back, StreamId stream) {
  const Matrix y =
      b.tape.variable(back ? "unpermuted" : "permuted", back ? leg.rows : leg.sorted.bound, x.width, x.dtype);
  sparse_kernel(b, back ? kernels::kUnpermute : kernels::kPermute, {x.read(), leg.slots.read(), y.write()},
                {leg.rows, leg.chosen, leg.sorted.bound, x.width, leg.padded}, leg.fused ? 0 : leg.sorted.share(),
                stream);
  return y;
}

/// Sends sorted rows to their ranks, or `back`. Rows that nothing fills take the value `unused`, if there is one.
Matrix send_rows(Builder& b, const Leg& leg, const Matrix& x, bool back, StreamId stream,
                 std::optional<double> unused = {}) {
  const Matrix y =
      b.tape.variable(back ? "combined" : "dispatched", (back ? leg.sorted : leg.received).bound, x.width, x.dtype);
  const std::int64_t members = leg.group.size;
  Collective send{CollectiveKind::kAllToAll,
                  leg.group.group,
                  x.at,
                  y.at,
                  round_up(at_least(leg.received.expected * static_cast<double>(x.width)), members),
                  x.dtype};
  send.time_share = leg.time_share;
  if (!leg.padded) {
    send.ragged = {(back ? leg.received_counts : leg.sent_counts).at,
                   (back ? leg.sent_counts : leg.received_counts).at,
                   leg.bins / members,
                   x.width,
                   x.rows,
                   y.rows};
    if (unused)
      b.tape.add({Copy{.moves = {{.to = y.at, .run = y.elements()}},
                       .from_dtype = y.dtype,
                       .to_dtype = y.dtype,
                       .fill = unused},
                  stream});
  }
  b.tape.add({send, stream});
  return y;
}

/// Expert-tensor-parallel ranks each work on the rows of all.
Matrix share_rows(Builder& b, const Matrix& x, bool back) {
  if (!b.context.etp) return x;
  return with_mirror(b, x, back, [&b](const Matrix& from, bool sums) {
    return b.collective(sums ? CollectiveKind::kReduceScatter : CollectiveKind::kAllGather, b.context.etp, from);
  });
}

Matrix weigh(Builder& b, const Matrix& x, const Matrix& routes, double share) {
  const Matrix y = b.tape.like(x, "weighted");
  // PyTorch keeps the rows in float32.
  extra_traffic(b, 0, static_cast<double>(x.elements() * size_of(DType::kFloat32) - x.bytes()));
  sparse_kernel(b, kernels::kWeighRows, {x.read(), routes.read(), y.write()}, {x.rows, x.width}, share);
  b.tape.on_backward([=, &b] {
    const Matrix dx = b.tape.like(x, "d_weighted"), droutes = b.tape.like(routes, "d_routes");
    sparse_kernel(b, kernels::kWeighRowsBackward,
                  {x.read(), routes.read(), b.tape.gradient(y).read(), dx.write(), droutes.write()}, {x.rows, x.width},
                  share);
    // It also holds their gradient, and a product of that, in float32.
    const Matrix wide = b.tape.variable("extra", 2 * x.rows, x.width, DType::kFloat32);
    b.kernel(kernels::kExtraTraffic, {x.read(), wide.write()}, {}, {}, {}, /*pinned=*/true);
    b.contribute(x, dx);
    b.contribute(routes, droutes);
  });
  return y;
}

Matrix drop_past(Builder& b, const Matrix& routes, std::int64_t experts, std::int64_t capacity) {
  const Matrix kept = b.tape.like(routes, "kept_routes");
  b.kernel(kernels::kDropTokens, {routes.read(), kept.write()}, {routes.rows, experts, routes.width / 2, capacity});
  b.tape.on_backward([=, &b] { b.contribute(routes, b.tape.gradient(kept)); });
  return kept;
}

}  // namespace

double bins_reached(const Routing& routing, std::int64_t span) {
  const auto groups = static_cast<double>(routing.groups), group = static_cast<double>(routing.experts) / groups;
  const double pool = group * static_cast<double>(routing.groups_per_token);
  // A bin is whole groups, or a part of one.
  const double own = std::max(1.0, std::round(static_cast<double>(span) / group)),
               each = static_cast<double>(span) / own;
  double missed = 0;
  for (std::int64_t kept = 0; kept <= routing.groups_per_token; ++kept) {
    const double chance =
        ways(own, kept) * ways(groups - own, routing.groups_per_token - kept) / ways(groups, routing.groups_per_token);
    missed += chance * chance_to_miss(pool, each * static_cast<double>(kept), routing.per_token);
  }
  return static_cast<double>(routing.experts) / static_cast<double>(span) * (1 - missed);
}

void sparse_kernel(Builder& b, std::string_view name, std::vector<Operand> operands,
                   const std::vector<std::int64_t>& integers, double share, StreamId stream) {
  Work work = kernels::work_of(name, operands, integers, b.dtype);
  work.bytes *= share * b.context.behaviour.elementwise_traffic;
  Kernel kernel{.name = std::string(name), .operands = std::move(operands), .work = work};
  for (const std::int64_t integer : integers) kernel.integers.push_back({integer});
  b.tape.add({std::move(kernel), stream});
}

Dispatch::Dispatch(Builder& b, const Routing& routing, const Matrix& routes)
    : b_(&b), tokens_(routes.rows), routes_(routes) {
  const Context& context = b.context;
  const MoeOptions& options = context.moe;
  const std::int64_t own = routing.experts / context.ep.size,
                     sources = std::int64_t{context.ep.size} * context.etp.size;
  const auto copies = static_cast<double>(tokens_ * routing.per_token);
  if (options.drops()) {
    capacity_ = at_least(copies * options.capacity.value_or(1) / static_cast<double>(routing.experts));
    routes_ = drop_past(b, routes_, routing.experts, capacity_);
  }
  if (context.ep) add_hops(routing);
  routes_ = share_rows(b, routes_, false);

  Leg last{.bins = own, .padded = options.routing == MoeOptions::Routing::kDropAndPad};
  const std::int64_t kept = sources * own * capacity_, most = sources * tokens_ * std::min(routing.per_token, own);
  last.sorted = last.padded ? Rows{static_cast<double>(kept), kept}
                            : room_for(copies * context.etp.size, context.ep ? options.imbalance : 1,
                                       options.drops() ? std::min(kept, most) : most);
  last.in_place = own == 1 && context.ep && legs_.back().span == 1 && legs_.back().padded == last.padded &&
                  (last.padded || !context.etp);
  if (last.in_place) last.sorted.bound = routes_.rows;
  last.fused = context.ep && options.dispatcher == Dispatcher::kHybridEp;
  add_leg(last);
  rows_ = last.sorted;
  if (!last.padded) sizes_ = legs_.back().sent_counts;
  const auto by_choice = std::ranges::find(legs_, 1, &Leg::span);
  if (context.behaviour.keeps_expert_outputs) weighing_ = static_cast<std::int32_t>(by_choice - legs_.begin());
}

/// A real run has room for any routing, unless the job sets a limit.
Rows Dispatch::room_for(double mean, double imbalance, std::int64_t most) const {
  const MoeOptions& options = b_->context.moe;
  const std::optional<double> limit = options.drops() ? std::nullopt : options.capacity;
  const double expected = std::min(mean * imbalance, static_cast<double>(most));
  if (!limit) return {expected, b_->context.wants_arithmetic ? most : at_least(expected)};
  return {expected, std::min(most, at_least(mean * *limit))};
}

void Dispatch::add_hops(const Routing& routing) {
  const Context& context = b_->context;
  const MoeOptions& options = context.moe;
  const std::int64_t experts = routing.experts, own = experts / context.ep.size;
  if (options.dispatcher == Dispatcher::kAllToAll) {
    const bool padded = options.routing == MoeOptions::Routing::kDropAndPad;
    const std::int64_t kept = experts * capacity_, all = tokens_ * routing.per_token;
    const std::int64_t copies = padded ? kept : options.drops() ? std::min(all, kept) : all;
    const std::int64_t most = options.drops() ? kept : context.ep.size * tokens_ * std::min(routing.per_token, own);
    const auto mean = static_cast<double>(copies);
    return add_leg({experts, 1, context.ep, {mean, copies}, room_for(mean, options.imbalance, most), padded});
  }
  // The fullest rank's excess is one rank's part of what comes to its node.
  double imbalance = 1 + (options.imbalance - 1) / context.ep_near.size;
  std::int64_t span = experts, sources = 1;
  for (const ProcessGroup& group : {context.ep_far, context.ep_near}) {
    span /= group.size;
    sources *= group.size;
    const double mean = static_cast<double>(tokens_) * bins_reached(routing, span);
    const std::int64_t most_sent = routes_.rows * std::min<std::int64_t>(routing.per_token, group.size);
    // Within a node, tokens are passed on as they come off the network.
    const bool hidden = !legs_.empty() && context.ep_far_crosses_network;
    if (group) {
      add_leg({.bins = group.size,
               .span = span,
               .group = group,
               .sorted = room_for(mean, 1, most_sent),
               .received = room_for(mean, imbalance, sources * tokens_),
               .fused = true,
               .time_share = hidden ? 0 : 1 / context.overheads.dispatch_efficiency});
    }
    imbalance = options.imbalance;
  }
}

StreamId Dispatch::stream_of(const Leg& leg) const {
  return leg.group && b_->context.moe.overlap ? kDispatchStream : kComputeStream;
}

/// Sorts the routes, and sends them ahead of the tokens.
void Dispatch::add_leg(Leg leg) {
  Builder& b = *b_;
  const Matrix routes = routes_;
  const StreamId stream = stream_of(leg);
  leg.rows = routes.rows;
  leg.chosen = routes.width / 2;
  leg.slots = b.tape.variable("slots", leg.rows, leg.chosen, DType::kInt32);
  leg.sent_counts = b.tape.variable("counts", 1, leg.bins, DType::kInt32);
  const Matrix sorted = b.tape.variable("routes", leg.sorted.bound, leg.span == 1 ? 2 : routes.width, DType::kFloat32);
  const std::vector<std::int64_t> integers = {
      leg.rows, leg.chosen, sorted.rows, leg.bins, leg.span, leg.bins * leg.span / leg.group.size, leg.padded};
  sparse_kernel(b, kernels::kSortTokens, {routes.read(), leg.slots.write(), leg.sent_counts.write(), sorted.write()},
                integers, 1, stream);
  b.tape.on_backward([=, &b] {
    const Matrix dsorted = b.tape.gradient(sorted), droutes = b.tape.like(routes, "d_routes");
    if (!dsorted) return;
    sparse_kernel(b, kernels::kSortTokensBackward, {leg.slots.read(), dsorted.read(), droutes.write()}, integers, 1,
                  stream);
    b.contribute(routes, droutes);
  });
  leg.sorted_routes = sorted;
  routes_ = leg.in_place ? routes : sorted;

  if (leg.group && !leg.padded)
    leg.received_counts = b.collective(CollectiveKind::kAllToAll, leg.group, leg.sent_counts, stream);
  const Overheads& overheads = b.context.overheads;
  if (legs_.empty() && overheads.count_wait_s > 0 && !b.context.captured &&
      b.context.moe.routing != MoeOptions::Routing::kDropAndPad) {
    const Matrix& counts = leg.received_counts ? leg.received_counts : leg.sent_counts;
    b.tape.add({Kernel{.name = std::string(kernels::kTokenCounts),
                       .operands = {counts.update()},
                       .work = {.seconds = overheads.count_wait_s}},
                stream});
  }
  if (leg.group) {
    routes_ = with_mirror(b, sorted, false, [=, &b](const Matrix& from, bool back) {
      return send_rows(b, leg, from, back, stream, back ? std::nullopt : std::optional(-1.0));
    });
  }
  legs_.push_back(leg);
}

Matrix Dispatch::dispatch(const Matrix& x) const {
  Builder& b = *b_;
  Matrix rows = x;
  for (const Leg& leg : legs_) {
    const StreamId stream = stream_of(leg);
    if (!leg.group) rows = share_rows(b, rows, false);
    if (!leg.in_place)
      rows = with_mirror(b, rows, false,
                         [=, &b](const Matrix& from, bool back) { return move_rows(b, leg, from, back, stream); });
    if (leg.group)
      rows = with_mirror(b, rows, false,
                         [=, &b](const Matrix& from, bool back) { return send_rows(b, leg, from, back, stream); });
  }
  return rows;
}

Matrix Dispatch::combine(const Matrix& y) const {
  Builder& b = *b_;
  Matrix rows = y;
  for (auto index = std::ssize(legs_) - 1; index >= 0; --index) {
    const Leg& leg = legs_[index];
    const StreamId stream = stream_of(leg);
    if (leg.group)
      rows = with_mirror(b, rows, true,
                         [=, &b](const Matrix& from, bool back) { return send_rows(b, leg, from, back, stream); });
    if (index == weighing_) rows = weigh(b, rows, leg.sorted_routes, leg.sorted.share());
    if (!leg.in_place)
      rows = with_mirror(b, rows, true,
                         [=, &b](const Matrix& from, bool back) { return move_rows(b, leg, from, back, stream); });
    if (!leg.group) rows = share_rows(b, rows, true);
  }
  return rows;
}

}  // namespace meshwright::nn
