#include "exec/runtime/session.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "exec/patience.h"
#include "exec/runtime/backends.h"
#include "exec/runtime/host_memory.h"
#include "exec/runtime/hub/fit.h"
#include "exec/runtime/hub/measured_trace.h"
#include "exec/runtime/hub/ranks.h"
#include "exec/runtime/hub/steps.h"
#include "exec/runtime/rank/serve.h"
#include "model/base/limits.h"
#include "model/base/units.h"
#include "model/plan/flatten.h"
#include "model/plan/memory.h"
#include "model/plan/serialize.h"
#include "model/plan/series.h"

namespace meshwright {
namespace {

std::vector<Value> values_of(std::vector<Hub::Reply> replies) {
  std::vector<Value> values;
  for (Hub::Reply& reply : replies) values.push_back(std::move(reply.value));
  return values;
}

std::vector<Value> call_service(Hub& hub, Rank ranks, const ServiceRequest& call) {
  return values_of(
      hub.ask(ranks, "service", Value::map({{"service", call.service}, {"request", call.request}, {"ranks", ranks}})));
}

// For each program, the nanoseconds of each kernel that it executes.
Value kernel_waits(const Plan& plan, const RunOptions& options) {
  Value table = Value::list();
  for (const Program& program : plan.programs) {
    const Program flat = flatten(program);
    std::vector<std::int64_t> waits;
    for (const std::vector<Op>& ops : flat.sections) {
      for (const Op& op : ops) {
        const auto* kernel = std::get_if<Kernel>(&op.action);
        if (kernel != nullptr)
          waits.push_back(std::llround(1e9 * options.kernel_seconds(*kernel, kernel_space(flat, *kernel))));
      }
    }
    table.push(pack(waits));
  }
  return table;
}

double median_seconds(const std::vector<StepResult>& steps) {
  std::vector<double> seconds;
  for (const StepResult& step : steps) seconds.push_back(step.seconds);
  std::sort(seconds.begin(), seconds.end());
  return (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
}

std::int64_t typical_step(const Measurement& result) {
  const auto kept = result.steps.end() - std::min(kTracedSteps, std::ssize(result.steps));
  return std::min_element(kept, result.steps.end(),
                          [&](const StepResult& a, const StepResult& b) {
                            return std::abs(a.seconds - result.time_s) < std::abs(b.seconds - result.time_s);
                          })
      ->index;
}

void take_steps(Hub& hub, const Plan& plan, const RunOptions& options, Measurement& result) {
  StepCollector collector(plan);
  const auto listen = [&](Rank rank, const Value& news) {
    auto step = collector.add(rank, news);
    if (!step) return;
    if (options.on_step) options.on_step(*step);
    result.steps.push_back(std::move(*step));
  };
  const Value counts = Value::map({{"warm_ups", options.warm_ups}, {"steps", options.steps}});
  for (const Hub::Reply& reply : hub.ask(plan.ranks(), "steps", counts, listen))
    result.received_bytes.push_back(reply.value.integer());
  result.time_s = median_seconds(result.steps);
  gather_trace(hub, plan, typical_step(result), result);
}

CheckResult check(Hub& hub, Rank ranks, const ServiceRequest& checker) {
  CheckResult result;
  for (const Value& answer : call_service(hub, ranks, checker)) {
    result.elements += answer["elements"].integer();
    result.wrong += answer["wrong"].integer();
    if (result.first_wrong.empty()) result.first_wrong = answer["first"].text();
  }
  return result;
}

bool share_a_device(const std::vector<Value>& needs, const std::vector<std::string>& hosts) {
  std::set<std::pair<std::string, std::string>> taken;
  for (std::size_t rank = 0; rank < needs.size(); ++rank) {
    const std::string& bus_id = needs[rank]["bus_id"].text();
    if (!bus_id.empty() && !taken.emplace(hosts[rank], bus_id).second) return true;
  }
  return false;
}

// Hundreds of processes would take minutes to start, only to find that together they outgrow the machine.
void require_room_on_this_host(const Plan& plan) {
  const std::optional<std::int64_t> free = free_host_bytes();
  if (!free) return;
  std::vector<Value> of_program, needs;
  for (const Program& program : plan.programs) {
    of_program.push_back(Value::map(
        {{"shares_host_memory", true}, {"device_bytes", peak_memory(program).total()}, {"free_device_bytes", *free}}));
  }
  for (const std::int32_t program : plan.program_of_rank) needs.push_back(of_program[program]);
  if (const auto misfit = find_misfit(needs, std::vector<std::string>(needs.size(), "this machine")))
    throw RunError("{}; `sim` predicts a job without running it", *misfit);
}

void execute(Hub& hub, const Plan& plan, const RunOptions& options, Measurement& result) {
  const Rank ranks = plan.ranks();
  const auto tell = [&](const std::string& status) {
    if (options.progress) options.progress(status);
  };
  tell("connecting " + format_count(ranks, "rank"));
  hub.ask(ranks, "allocate", result.shared_devices);
  hub.ask(ranks, "connect", {}, {}, kPatienceToConnect);
  tell("filling the inputs");
  hub.ask(ranks, "load");
  for (const ServiceRequest& call : options.before) call_service(hub, ranks, call);
  hub.ask(ranks, "set_up");
  tell("running");
  take_steps(hub, plan, options, result);
  hub.ask(ranks, "finish");
  if (options.check) {
    tell("checking");
    result.check = check(hub, ranks, options.checker);
  }
  if (!options.dump_folder.empty()) call_service(hub, ranks, {"dump", options.dump_folder});
  for (const ServiceRequest& call : options.after) {
    tell(call.service);
    result.answers.push_back(call_service(hub, ranks, call));
  }
}

}  // namespace

Session::Session(SessionOptions options) : ranks_(std::make_unique<Ranks>(std::move(options))) {}
Session::~Session() = default;

const std::string& Session::launcher() const { return ranks_->launcher; }
std::vector<std::string> Session::hosts() const {
  return launcher().empty() ? std::vector<std::string>() : ranks_->hosts;
}

std::vector<Value> Session::ask(Rank ranks, const ServiceRequest& request) {
  return call_service(ranks_->hub_for(ranks), ranks, request);
}

Measurement Session::run(const Plan& plan, const RunOptions& options) {
  // Callers may go on after a failed run, but not after Ctrl-C.
  if (Interrupts::cause()) throw Cancelled();
  if (options.steps < 1) throw InputError("a run needs at least one step");
  const Rank count = plan.ranks();
  // A launcher may show each rank only its own device.
  const BackendChoice choice = choose_backend(ranks_->options.backend, launcher().empty() ? count : 1);
  Measurement result{.backend = choice.library->name, .backend_reason = choice.reason};
  if (launcher().empty() && result.backend == "cpu" && count <= limits::kLocalRanks) require_room_on_this_host(plan);
  Hub& hub = ranks_->hub_for(count);
  const Interrupts interrupts;
  ranks_->prepare_for(result.backend, count);

  Value request = Value::map(
      {{"backend", result.backend}, {"launched", !launcher().empty()}, {"input_folder", options.input_folder}});
  request.append("seats", ranks_->seats(count));
  request.append("plan", plan.series.empty() ? plan_to_json(plan) : plan_to_json(spell_out_series(plan)));
  if (options.kernel_seconds) request.append("kernel_waits", kernel_waits(plan, options));
  const std::vector<Value> needs = values_of(hub.ask(count, "prepare", std::move(request)));
  if (const auto misfit = find_misfit(needs, ranks_->hosts)) {
    ranks_->release(count);
    throw RunError(*misfit);
  }
  if (share_a_device(needs, ranks_->hosts)) ranks_->have_shared_devices = true;
  result.shared_devices = ranks_->have_shared_devices;
  execute(hub, plan, options, result);
  ranks_->release(count);
  for (Rank rank = 0; rank < count; ++rank) {
    result.device_bytes.push_back(needs[rank]["device_bytes"].integer());
    result.host_bytes.push_back(needs[rank]["host_bytes"].integer());
    result.trace.classes[rank].host = ranks_->hosts[rank];
    result.trace.classes[rank].device =
        fmt::format("{} ({})", needs[rank]["device"].text(), needs[rank]["model"].text());
  }
  return result;
}

}  // namespace meshwright
