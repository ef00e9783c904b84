#include "api/run/hosts.h"

#include <algorithm>

#include "model/base/text.h"
#include "model/cluster/cluster.h"
#include "model/cluster/description.h"
#include "model/job/job.h"

namespace meshwright::api {

int ranks_on_first_host(const std::vector<std::string>& hosts) {
  const auto elsewhere = [&](const std::string& host) { return host != hosts.front(); };
  return static_cast<int>(std::find_if(hosts.begin(), hosts.end(), elsewhere) - hosts.begin());
}

Value on_hosts(Value job, const std::vector<std::string>& hosts) {
  const Value given = job["cluster"];
  const Value& preset = given.is_map() ? given["preset"] : given;
  if (!job.is_map() || (!preset.is_null() && !same_name(preset.text(), "local"))) return job;
  if (given.contains("devices_per_node") || given.contains("ranks_per_node")) return job;
  const Cluster local = read_cluster(Field(job)["cluster"], "local");
  const int on_first = ranks_on_first_host(hosts);
  const bool several = on_first < std::ssize(hosts);
  if (several && local.nic.count == 0) {
    set_dotted_key(job, "cluster.nic", rough_nic());
    set_dotted_key(job, "cluster.calibrated", false);
  }
  const int per_node = several ? std::min(on_first, local.installed_per_node) : local.installed_per_node;
  if (per_node != local.devices_per_node) set_dotted_key(job, "cluster.ranks_per_node", per_node);
  // The commands that only predict have another default.
  if (job["cluster"].is_map() && job["cluster"] != given) set_dotted_key(job, "cluster.preset", "local");
  return job;
}

bool guesses_network(const Value& job) {
  return job["cluster"]["nic"] == rough_nic() && job["cluster"]["calibrated"] == Value(false);
}

}  // namespace meshwright::api
