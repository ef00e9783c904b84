#pragma once

#include <vector>

#include "model/nn/builder.h"
#include "model/nn/modules/moe.h"

namespace meshwright::nn {

/// A number of rows that is known only at run time.
struct Rows {
  /// On the fullest rank.
  double expected = 0;
  std::int64_t bound = 0;

  /// Of the memory, the part that is expected to be used.
  double share() const { return bound > 0 ? std::min(1.0, expected / static_cast<double>(bound)) : 0; }
};

/// How many of the bins of `span` neighbouring experts a token is expected to reach, if it chooses at random.
double bins_reached(const Routing& routing, std::int64_t span);

/// A kernel that is bound by `share` of its operands' traffic.
void sparse_kernel(Builder& b, std::string_view name, std::vector<Operand> operands,
                   const std::vector<std::int64_t>& integers, double share, StreamId stream = kComputeStream);

/// The way of a rank's tokens to their experts and back. At each leg they are sorted into bins of experts, and perhaps
/// sent to the ranks that have those bins. Every method adds its ops, with closures for their gradients.
class Dispatch {
 public:
  /// Works out where the tokens will go, from their routes (see model/plan/kernels.h).
  Dispatch(Builder& b, const Routing& routing, const Matrix& routes);

  /// Gives a row for each token and chosen expert of this rank, by expert.
  Matrix dispatch(const Matrix& x) const;
  /// Sums those rows for each token, where it came from.
  Matrix combine(const Matrix& y) const;

  /// These describe the experts' rows. There are no sizes if all experts are padded to one.
  const Matrix& routes() const { return routes_; }
  const Matrix& sizes() const { return sizes_; }
  const Rows& rows() const { return rows_; }
  /// The router's weights are applied in combine(), and else by the caller.
  bool weighs() const { return weighing_ != kNone; }

  struct Leg {
    std::int64_t bins = 1, span = 1;
    /// Who the bins belong to; none for the last leg.
    ProcessGroup group;
    Rows sorted, received;
    bool padded = false;
    /// The rows are in order already.
    bool in_place = false;
    /// A dispatcher's own kernel sorts them as it sends them.
    bool fused = false;
    double time_share = 1;
    std::int64_t rows = 0, chosen = 0;  // that it starts from
    Matrix slots, sorted_routes, sent_counts, received_counts;
  };

 private:
  void add_hops(const Routing& routing);
  void add_leg(Leg leg);
  Rows room_for(double mean, double imbalance, std::int64_t most) const;
  StreamId stream_of(const Leg& leg) const;

  Builder* b_;
  std::vector<Leg> legs_;
  /// The tokens that a rank starts with, and that an expert keeps of them where some are dropped.
  std::int64_t tokens_, capacity_ = 0;
  std::int32_t weighing_ = kNone;  // the leg
  Matrix routes_, sizes_;
  Rows rows_;
};

}  // namespace meshwright::nn
