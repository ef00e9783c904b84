#include "sim/calibrate/survey.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <set>

#include "model/base/statistics.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/cluster/description.h"
#include "model/cluster/library.h"
#include "model/collective/collective_job.h"
#include "model/job/job.h"
#include "model/plan/memory.h"
#include "sim/calibrate/kernel_times.h"
#include "sim/calibrate/probes.h"
#include "sim/calibrate/switch_fit.h"
#include "sim/cost/plan_kernels.h"
#include "sim/engine/simulate.h"
#include "sim/kinds/kinds.h"
#include "sim/predict/planning.h"

namespace meshwright {
namespace {

using enum LibraryConstant::Unit;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t kKiB = 1 << 10, kMiB = 1 << 20;
constexpr int kSteps = 5;
// The shares of a survey's time that its longest transfer, and all of its kernels, may take.
constexpr double kTransferShare = 0.0012, kKernelShare = 0.5;

/// A Llama of two layers. Each is 2 to 16 times the work of the one before, and in turn wider or longer.
struct ProbeModel {
  std::int64_t width, head_width, vocabulary, batch, seq;

  double flops() const { return 6.0 * static_cast<double>(batch * seq * width * (22 * width + vocabulary + 2 * seq)); }
};
constexpr ProbeModel kProbeModels[] = {
    {64, 16, 512, 1, 32},       {128, 32, 2048, 2, 128},     {512, 64, 4096, 1, 64},
    {256, 64, 8192, 1, 1024},   {768, 64, 16384, 2, 192},    {1536, 128, 16384, 1, 256},
    {1024, 64, 32768, 1, 2048}, {4096, 128, 32768, 2, 1024}, {4096, 128, 65536, 1, 8192}};

/// With `experts`, the second layer is an MoE of the same work.
Value probe_job(const ProbeModel& model, const char* precision, bool experts) {
  const std::int64_t heads = model.width / model.head_width;
  Value job = Value::map({{"kind", "train"},
                          {"model", Value::map({{"model_type", "llama"},
                                                {"num_hidden_layers", 2},
                                                {"hidden_size", model.width},
                                                {"intermediate_size", model.width * 11 / 4},
                                                {"num_attention_heads", heads},
                                                {"num_key_value_heads", heads / 4},
                                                {"vocab_size", model.vocabulary},
                                                {"tie_word_embeddings", true}})},
                          {"precision", precision},
                          {"batch", Value::map({{"global", model.batch}, {"micro", model.batch}, {"seq", model.seq}})},
                          {"optimizer", Value::map({{"lr", 1e-5}, {"clip", 1}})}});
  if (!experts) return job;
  job.find("model")->merge(Value::map({{"model_type", "qwen3_moe"},
                                       {"head_dim", model.head_width},
                                       {"decoder_sparse_step", 2},
                                       {"num_experts", 8},
                                       {"num_experts_per_tok", 4},
                                       {"moe_intermediate_size", model.width * 11 / 16}}));
  return job;
}

// The median over ranks of the mean time of a run of ops.
double op_seconds(const Trace& trace, std::size_t first, std::size_t count) {
  std::vector<double> means;
  for (const RankTrace& rank : trace.classes)
    means.push_back(1e-9 * static_cast<double>(rank.end[first + count - 1] - rank.start[first]) /
                    static_cast<double>(count));
  return std::max(1e-9, median(means));
}

Value link_speed(double bytes_per_second) {
  const double megabits = bytes_per_second * 8e-6;
  return megabits < 1000 ? fmt::format("{:.4g}Mb/s", megabits) : fmt::format("{:.4g}Gb/s", megabits / 1000);
}

// The share of a NIC that a plain send reaches. Only its product with the NIC's speed can be measured.
double LibraryCosts::*payload_share(const Cluster& cluster) {
  return cluster.library == Library::kNccl ? &LibraryCosts::send_nic_efficiency : &LibraryCosts::nic_efficiency;
}

class Surveyor {
 public:
  Surveyor(const Value& start, const Machines& machines, const SurveyOptions& options)
      : machines_(machines), options_(options), result_{.description = start} {
    set("ranks_per_node", machines.ranks_per_host);
    const Cluster first = cluster();
    on_cpus_ = first.shared_cores > 0;
    if (machines.hosts == 1) result_.description.erase("ranks_per_node");
    largest_ = std::clamp<std::int64_t>(static_cast<std::int64_t>(options.seconds) * kMiB * (on_cpus_ ? 1 : 8), kMiB,
                                        on_cpus_ ? 64 * kMiB : 512 * kMiB);
    largest_ = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(largest_)));
  }

  Survey run() {
    measure_copies();
    if (machines_.hosts > 1) measure_network();
    if (on_cpus_ && machines_.hosts > 1 && machines_.ranks() > 2) measure_crowding();
    measure_collectives();
    if (options_.kernels) measure_kernels();
    if (machines_.hosts == 1) {
      result_.notes.emplace_back(
          "there was one host, so no network was measured; start calibrate on several with a launcher");
    } else if (machines_.ranks_per_host == 1) {
      result_.notes.emplace_back("each host had one rank, so the links inside a host keep their preset figures");
    }
    return std::move(result_);
  }

 private:
  struct Point {
    std::int64_t bytes;
    double seconds;
  };

  Cluster cluster() const { return read_cluster(Field(result_.description, "cluster"), "none"); }
  void set(std::string_view key, Value value) { set_dotted_key(result_.description, key, std::move(value)); }

  // Sizes grow until one takes long enough to show a link's speed, however fast or slow that is.
  std::vector<Point> sweep(const std::function<Plan(std::int64_t)>& plan_of, std::int64_t unit = kKiB) const {
    const double longest_s = kTransferShare * options_.seconds;
    std::vector<Point> points;
    for (std::int64_t bytes = 4 * unit;;) {
      points.push_back({bytes, machines_.run(plan_of(bytes), kSteps).quick_s});
      const double growth = std::min({16.0, longest_s / points.back().seconds, 1.0 * largest_ / bytes});
      if (growth < 1.5 && points.size() > 1) return points;
      bytes = static_cast<std::int64_t>(std::max(growth, 1.5) * static_cast<double>(bytes)) / unit * unit;
    }
  }

  // Tiny copies behind large ones were issued long ago, so they show the device's time. Alone they show the host's too.
  void measure_copies() {
    constexpr int kLarge = 4, kTiny = 4096;
    machines_.progress("copies and launches");
    const Cluster before = cluster();
    const Rank ranks =
        on_cpus_ && machines_.hosts == 1 ? std::min(machines_.ranks(), before.shared_cores) : machines_.ranks();
    const auto bytes = static_cast<double>(largest_);
    const Trace large = machines_.run(copy_probe(ranks, Space::kDevice, largest_, kLarge, 0), kSteps).trace;
    const double rate = 2 * bytes / op_seconds(large, 0, kLarge) * ranks_per_core(before, ranks);
    set("device.memory_bandwidth", describe_constant(kBandwidth, rate / before.device.memory_efficiency));
    const Trace queued = machines_.run(copy_probe(1, Space::kDevice, largest_, kLarge, kTiny), kSteps).trace;
    set("device.kernel", describe_constant(kSeconds, op_seconds(queued, kLarge, kTiny)));
    const double issuing_s = machines_.run(copy_probe(1, Space::kDevice, 1, 0, kTiny), kSteps).seconds;
    set("device.launch", describe_constant(kSeconds, issuing_s / kTiny));
    if (on_cpus_) return;
    const Trace uploads = machines_.run(copy_probe(1, Space::kHost, largest_, kLarge, 0), kSteps).trace;
    set("pcie.bandwidth",
        describe_constant(kBandwidth, bytes / op_seconds(uploads, 0, kLarge) / before.pcie.efficiency));
  }

  void measure_network() {
    machines_.progress("the network");
    const int per_host = machines_.ranks_per_host;
    if (cluster().nic.count == 0) set("nic", rough_nic());
    const Cluster before = cluster();
    const std::int64_t bytes = sweep([&](std::int64_t size) { return shift_probe(2, per_host, size); }).back().bytes;
    long_transfer_ = bytes * per_host;
    // Twice, as a run's steps are too close together to escape one disturbance.
    const auto shift_s = [&](int hosts) {
      return machines_.run(shift_probe(hosts, per_host, bytes), kSteps + 2).quick_s;
    };
    std::vector<ShiftRate> rates;
    for (int hosts = 2; rates.empty() || rates.back().hosts < machines_.hosts;) {
      const double seconds = std::min(shift_s(hosts), shift_s(hosts));
      rates.push_back({hosts, static_cast<double>(bytes * per_host) / seconds});
      hosts = std::min(machines_.hosts, hosts + static_cast<int>(std::bit_floor(static_cast<unsigned>(hosts))) / 2);
    }
    const double payload = (*before.library_costs).*payload_share(before);
    const double nics = (before.port_of(per_host - 1) + 1.0) * before.nic.count / before.ports_per_node();
    // No shift can beat a host's own link, so the quickest is the least disturbed measure of it.
    double& own_link = rates.front().bytes_per_second;
    for (const ShiftRate& rate : rates) own_link = std::max(own_link, rate.bytes_per_second);
    set("nic.bandwidth", link_speed(own_link / payload / nics));
    if (const auto leaves = fit_leaves(rates)) {
      result_.description.erase("network");
      set("network",
          Value::map({{"topology", before.description["network"]["topology"].is_text()
                                       ? before.description["network"]["topology"]
                                       : Value("fat-tree")},
                      {"nodes_per_leaf", leaves->hosts},
                      {"oversubscription",
                       describe_constant(kFactor, std::max(1.0, leaves->hosts * own_link / leaves->uplink))}}));
    }
    if (on_cpus_) measure_ping_pong(own_link, std::max(bytes * per_host / 4, kKiB), payload);
  }

  // A shaped link that has rested passes its first bytes at once, so a ping-pong beats the link's steady rate.
  void measure_ping_pong(double rate, std::int64_t bytes, double payload) {
    const Rank peer = machines_.ranks_per_host;
    const auto one_way_s = [&](std::int64_t size) {
      return op_seconds({{machines_.run(ping_pong_probe(peer, size), 2 * kSteps).trace.classes.front()}}, 2, 2);
    };
    const double latency_s = one_way_s(1);
    const Cluster before = cluster();
    const double call_s = std::min(before.library_costs->call_s, latency_s / 2);
    set("gloo.call", describe_constant(kSeconds, call_s));
    set("gloo.network_hop", describe_constant(kSeconds, std::max(0.0, latency_s - call_s - before.nic.latency_s)));
    const double early = static_cast<double>(bytes) - rate * (one_way_s(bytes) - latency_s);
    const bool shaped = early > 0.04 * static_cast<double>(bytes) && early < 0.5 * static_cast<double>(bytes);
    if (shaped) set("nic.burst", fmt::format("{:.0f}KiB", early / payload / kKiB));
  }

  // The time is linear in the constant, so two predictions give the value that matches.
  void measure_crowding() {
    machines_.progress("many flows on a link");
    const Rank ranks = machines_.ranks(), per_host = machines_.ranks_per_host;
    const Plan plan = crowd_probe(ranks, std::max<std::int64_t>(1, long_transfer_ / per_host / (ranks - per_host)));
    const auto predicted_s = [&](double crowding) {
      set("gloo.crowding", crowding);
      return simulate_seconds(plan, cluster());
    };
    const double none_s = predicted_s(0), slope_s = predicted_s(1) - none_s;
    const double excess_s = machines_.run(plan, 2 * kSteps).seconds - none_s;
    set("gloo.crowding", describe_constant(kFactor, slope_s > 0 ? std::clamp(excess_s / slope_s, 0.0, 1.0) : 0));
  }

  void measure_collectives() {
    const int per_host = machines_.ranks_per_host;
    for (const Rank ranks : std::set<Rank>{std::min(2, per_host), per_host, machines_.ranks()}) {
      if (ranks < 2 || ranks > machines_.ranks()) continue;
      for (const char* op : {"send_recv", "all_gather", "all_to_all", "reduce_scatter", "all_reduce", "broadcast"}) {
        machines_.progress(fmt::format("{} on {} ranks", op, ranks));
        add_sweep(Value::map({{"kind", "collective"}, {"op", op}, {"ranks", ranks}}));
      }
    }
    if (result_.sweeps.empty()) return;
    machines_.progress("fitting");
    // What a probe has measured directly stays.
    const Cluster start = cluster();
    FitOptions fit;
    for (const LibraryConstant& constant : constants_of(start.library)) {
      const bool in_ping_pong =
          constant.member == &LibraryCosts::call_s || constant.member == &LibraryCosts::network_hop_s;
      const bool measured =
          constant.member == payload_share(start) || (in_ping_pong && on_cpus_ && machines_.hosts > 1);
      if (constant.spread > 0 && (*start.library_costs).*constant.member > 0 && !measured)
        fit.keys.push_back(fmt::format("{}.{}", name_of(start.library), constant.key));
    }
    if (per_host > 1 && (on_cpus_ || start.nvlink.bandwidth > 0))
      fit.keys.emplace_back(on_cpus_ ? "loopback" : "nvlink.bandwidth");
    result_.fit = calibrate_cluster(start, result_.sweeps, fit);
    result_.description.merge(result_.fit.overrides);
  }

  void add_sweep(Value job) {
    const auto plan_of = [&](std::int64_t bytes) {
      job.set("bytes", bytes);
      return collective_plan(read_collective_job(Field(job)));
    };
    Value sizes = Value::list();
    std::vector<CollectiveResult> results;
    for (const auto& [bytes, seconds] : sweep(plan_of, 256 * job["ranks"].integer())) {
      sizes.push(bytes);
      results.push_back({.bytes = bytes, .time_s = seconds});
    }
    job.set("bytes", sizes);
    result_.sweeps.push_back({fmt::format("{} on {} ranks", job["op"].text(), job["ranks"].integer()), job, results});
  }

  // Ranks split a host's cores between them, so kernels are timed with all of the cores and with the fewest.
  void measure_kernels() {
    const Cluster on = cluster();
    const std::set<Rank> crowds = {1, on_cpus_ ? std::min(machines_.ranks_per_host, on.shared_cores) : 1};
    const double each_s = kKernelShare * options_.seconds / static_cast<double>(crowds.size());
    for (const Rank ranks : crowds) {
      climb_models(on, ranks, on_cpus_ ? "fp32" : "bf16", each_s * 2 / 3);
      climb_models(on, ranks, on_cpus_ ? "bf16" : "fp32", each_s / 3);
    }
  }

  void climb_models(const Cluster& on, Rank ranks, const char* precision, double budget_s) {
    constexpr int kTrainingSteps = 3;
    constexpr double kStepsOfSetUp = 2;
    const Clock::time_point began = Clock::now();
    double flops_per_second = 0;
    for (const ProbeModel& model : kProbeModels) {
      const double left_s = budget_s - std::chrono::duration<double>(Clock::now() - began).count();
      if (flops_per_second > 0 && (kTrainingSteps + kStepsOfSetUp) * model.flops() / flops_per_second > left_s) return;
      const Plan plan = side_by_side(
          plan_job(probe_job(model, precision, machines_.runs_experts), {on, SimulatedCost(on), true}), ranks);
      if (peak_memory(plan.programs.front()).total() * (on_cpus_ ? ranks : 1) > on.device.memory_bytes / 2) return;
      machines_.progress(
          fmt::format("{} kernels of width {} on {}", precision, model.width, format_count(ranks, "rank")));
      const Machines::Timing timing = machines_.run(plan, kTrainingSteps);
      add_timed_kernels(result_.description, plan, timing.trace, on);
      flops_per_second = std::max(flops_per_second, model.flops() / timing.seconds);
      if (on_cpus_) {
        const double per_core = flops_per_second / threads_of_rank(on, ranks) / 1e12;
        set(fmt::format("device.tflops.{}", precision), describe_constant(kFactor, per_core));
      }
    }
  }

  const Machines& machines_;
  SurveyOptions options_;
  Survey result_;
  bool on_cpus_ = false;
  std::int64_t long_transfer_ = 0;  // bytes that keep a host's link busy for long enough to time
  std::int64_t largest_ = 0;        // bytes of any one buffer
};

}  // namespace

Survey survey_machines(const Value& start, const Machines& machines, const SurveyOptions& options) {
  return Surveyor(start, machines, options).run();
}

}  // namespace meshwright
