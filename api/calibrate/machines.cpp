#include "api/calibrate/machines.h"

#include <algorithm>

#include "api/run/hosts.h"
#include "exec/runtime/backends.h"
#include "model/base/statistics.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/cluster/description.h"
#include "model/job/job.h"
#include "model/plan/kernels.h"

namespace meshwright::api {
namespace {

// Enough to show both what ranks cost each other and, on a small machine, what sharing cores does.
constexpr int kFewestCpuRanks = 4, kMostCpuRanks = 8;
constexpr std::int64_t kMostSurveySteps = 1000;

Value starting_keys(const Value& given, const BackendLibrary& backend, int ranks_per_host) {
  const MwDeviceProperties& device = backend.devices.front();
  const bool on_cpus = std::string_view(backend.calls->device_type) == "cpu";
  // The preset of the same GPU supplies what cannot be measured.
  const std::string preset = on_cpus ? "local" : preset_with_device(device.name).value_or("dgx-a100");
  Value keys = on_cpus ? uncalibrated_local() : preset_cluster(preset).description;
  set_dotted_key(keys, "device.name", device.name);
  if (!on_cpus) {
    set_dotted_key(keys, "device.memory", device.memory_bytes);
    set_dotted_key(keys, "device.multiprocessors", std::max(1, device.processors));
    keys.set("devices_per_node", std::max<int>(ranks_per_host, static_cast<int>(backend.devices.size())));
  }
  const Field cluster = Field(given)["cluster"];
  if (cluster &&
      (!cluster.value().is_map() || cluster.value().contains("preset") || cluster.value().contains("topology")))
    return read_cluster(cluster, preset).description;
  if (cluster) keys.merge(cluster.value());
  return keys;
}

void lay_out(Machines& machines, const std::vector<std::string>& hosts, const BackendLibrary& backend) {
  if (hosts.empty()) {
    const bool on_cpus = std::string_view(backend.calls->device_type) == "cpu";
    machines.ranks_per_host = on_cpus ? std::clamp(backend.devices.front().processors, kFewestCpuRanks, kMostCpuRanks)
                                      : static_cast<int>(backend.devices.size());
    return;
  }
  const int each = machines.ranks_per_host = ranks_on_first_host(hosts);
  machines.hosts = static_cast<int>(hosts.size()) / each;
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
    const auto first = std::find(hosts.begin(), hosts.end(), hosts[rank]) - hosts.begin();
    if (hosts.size() % each == 0 && first == static_cast<std::int64_t>(rank / each * each)) continue;
    throw InputError("calibrate needs as many ranks on every host, numbered host by host: {} has the first {}, of {}",
                     hosts.front(), each, hosts.size());
  }
}

}  // namespace

Survey survey_launched_machines(Session& session, const CalibrateRequest& request, const Value& given,
                                const Context& context) {
  Field(given).allow_only({"cluster"});
  if (request.execution.iters > kMostSurveySteps)
    refuse_option("--iters",
                  fmt::format("{} is too large; the limit is {}", *request.execution.iters, kMostSurveySteps));
  SurveyOptions options{.kernels = !request.no_kernels};
  options.seconds = request.seconds.value_or(options.seconds);
  const BackendLibrary& backend = *choose_backend(request.execution.backend.value_or("auto"), 1).library;
  Machines machines{.progress = [&](const std::string& what) { context.progress({"measuring " + what}); }};
  machines.run = [&](const Plan& plan, int steps) {
    Measurement result = session.run(plan, {.steps = request.execution.iters.value_or(steps)});
    std::vector<double> seconds;
    for (const StepResult& step : result.steps) seconds.push_back(step.seconds);
    return Machines::Timing{result.time_s, std::move(result.trace), quantile(seconds, 0.25)};
  };
  machines.runs_experts = backend.calls->has_kernel != nullptr &&
                          backend.calls->has_kernel(std::string(kernels::kGroupedMatmul).c_str(), MW_DEVICE) != 0;
  lay_out(machines, session.hosts(), backend);
  Survey survey = survey_machines(starting_keys(given, backend, machines.ranks_per_host), machines, options);
  survey.subject = fmt::format("{} of {} on the {} back end", format_count(machines.hosts, "host"),
                               format_count(machines.ranks_per_host, "rank"), backend.name);
  return survey;
}

}  // namespace meshwright::api
