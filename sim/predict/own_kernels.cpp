#include "sim/predict/own_kernels.h"

#include "model/base/text.h"
#include "model/cluster/kernel_rates.h"

namespace meshwright {

bool own_kernels_stand_for(const Value& job, const Cluster& cluster) {
  const Value& framework = job["framework"];
  return cluster.shared_cores > 0 ||
         same_name((framework.is_map() ? framework["preset"] : framework).text(), "meshwright");
}

Cluster with_own_kernel_rates(Cluster cluster) {
  for (const auto& [key, device] : {std::pair{"device", &cluster.device}, {"host", &cluster.host}}) {
    const Field rates = Field(cluster.description, "cluster")[key]["kernels"];
    if (rates && !device->kernel_rates) device->kernel_rates = std::make_shared<KernelRates>(rates);
  }
  return cluster;
}

}  // namespace meshwright
