#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/base/record.h"
#include "model/job/job.h"
#include "model/plan/trace.h"

/// `kind: links` tries each rank's link within its node, and its NIC, against several peers in turn.
namespace meshwright {

struct LinksDescription {
  std::int64_t bytes = 0;

  static void fields(auto& self, auto&& f) { f("bytes", self.bytes); }
};

Plan plan_links(const Field& job, const PlanContext& context);

struct LinkTime {
  Rank rank = 0;
  bool leaves_node = false;
  std::string host;
  std::string link;  // "NIC 3", or "NICs 20-23" where a GPU has several
  /// With its quickest peer: a sound link is slow only with a peer that is not.
  double seconds = 0;
  double spread_s = 0;
  int peers = 0;
  /// The same by the peer's place in its node, since the links of a mesh differ.
  std::map<int, double> seconds_by_peer;

  static void fields(auto& self, auto&& f) {
    f("host", self.host);
    f("link", self.link);
    f("rank", self.rank);
    f("time_s", self.seconds);
  }
};

std::vector<LinkTime> link_times(const Plan& plan, const Trace& trace, const Cluster& cluster);

}  // namespace meshwright
