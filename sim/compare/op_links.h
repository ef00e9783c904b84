#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/plan/membership.h"
#include "sim/network/fabric.h"

namespace meshwright {

/// Says which of a cluster's links an op's time speaks for. The plan must outlive it.
class OpLinks {
 public:
  struct Link {
    std::string name;
    Rank rank = kNone;  // one whose own link it is
  };

  OpLinks(const Plan& plan, const Value& cluster_description);

  /// The links that an exchange keeps busy for longest, or the kind of link that a collective does. Empty for others.
  const std::vector<Link>& most_loaded(const Op& op, Rank rank);

 private:
  std::vector<Link> of_exchange(const Exchange& exchange, Rank rank) const;
  std::vector<Link> of_collective(const Collective& collective, Rank rank) const;

  Cluster cluster_;
  Fabric fabric_;
  Membership membership_;
  Rank cached_rank_ = kNone;
  std::map<const Op*, std::vector<Link>> cache_;
};

}  // namespace meshwright
