#pragma once

#include <map>
#include <mutex>
#include <span>
#include <tuple>
#include <vector>

#include "model/training/step_context.h"
#include "sim/network/fabric.h"

namespace meshwright::search {

/// The least times of a layer's ops.
struct OpsBound {
  std::vector<double> each_s;
  /// The longest path through them, by their streams and waits.
  double path_s = 0;
  /// What they add to two streams, even beside another microbatch's ops.
  double compute_s = 0, dispatch_s = 0;
};

/// The least time that ops can take on the ranks of a mesh's first pipeline: with the links to themselves, no late
/// peer and a host that is always ahead. Safe to call from many threads.
class LowerBounds {
 public:
  /// `plan` has the context's process groups. The cluster must outlive this.
  LowerBounds(const Cluster& cluster, const training::StepContext& step_context, const Plan& plan);

  /// Without a program, all memory is the device's.
  double of_op(const Op& op, const Program* program = nullptr) const;
  OpsBound of_ops(std::span<const Op> ops) const;
  /// Between two pipeline ranks.
  double of_hop(std::int32_t from, std::int32_t to, std::int64_t bytes) const;
  /// Of a kernel whose time is given.
  double of_wait(double seconds) const { return seconds * slowdown_; }
  /// The host's time to issue so many ops.
  double of_issue(double ops) const { return ops * launch_s_; }

 private:
  enum class Use : std::uint8_t { kCollective, kSend, kReceive, kHop, kHostCopy };
  using Key = std::tuple<Use, std::int32_t, std::int32_t, std::int64_t>;

  double of_exchange(const Exchange& exchange) const;
  double alone(const Demand& demand) const;
  template <typename Price>
  double remembered(const Key& key, const Price& price) const;
  template <typename Price>
  double least_over_lists(const Key& key, GroupId group, const Price& price) const;

  const Cluster& cluster_;
  Fabric fabric_;
  std::vector<Rank> pipeline_;
  /// By group: the lists that the pipeline's ranks are in, one for each way in which they lie over the nodes.
  std::vector<std::vector<std::vector<Rank>>> lists_;
  double slowdown_;
  /// Empty, but for what a kernel's time depends on: the framework's overheads, and the ranks on a node.
  Plan overheads_;
  double launch_s_;
  mutable std::mutex mutex_;
  mutable std::map<Key, double> known_;
};

}  // namespace meshwright::search
