#include "sim/calibrate/cluster_fit.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "model/base/text.h"
#include "model/cluster/description.h"
#include "model/cluster/library.h"
#include "sim/network/alone.h"

namespace meshwright {
namespace {

using enum LibraryConstant::Unit;

constexpr std::size_t kLeaveOutEvery = 3;
constexpr double kLeastChange = 0.002;

struct Sample {
  std::size_t sweep = 0;
  std::int64_t bytes = 0;
  double seconds = 0;
  bool left_out = false;
};

/// A cluster whose constants can be changed in place.
class Model {
 public:
  Model(const Cluster& start, const std::vector<MeasuredSweep>& sweeps, const FitOptions& options)
      : cluster_(start), costs_(std::make_shared<LibraryCosts>(*start.library_costs)) {
    cluster_.description = {};
    cluster_.library_costs = costs_;
    for (const MeasuredSweep& sweep : sweeps) {
      if (options.own_clusters) add_cluster(sweep);
      add_sweep(sweep);
    }
    add_constants();
    if (cluster_.library == Library::kNccl && own_.empty() && all_cross_the_network()) trust_nvlink();
    keep_only(options.keys);
  }
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  const std::vector<Sample>& samples() const { return samples_; }

  std::vector<double> starts() const {
    std::vector<double> values;
    for (const Constant& constant : constants_) values.push_back(constant.unknown.start);
    return values;
  }

  std::vector<double> fit(const std::vector<Sample>& samples, CancelToken cancel) {
    std::vector<Unknown> unknowns;
    for (const Constant& constant : constants_) unknowns.push_back(constant.unknown);
    return fit_unknowns(
        unknowns, [&](std::span<const double> values) { return errors(samples, values); }, cancel);
  }

  std::vector<double> errors(const std::vector<Sample>& samples, std::span<const double> values) {
    for (std::size_t i = 0; i < values.size(); ++i) *constants_[i].value = values[i];
    std::vector<double> result;
    result.reserve(samples.size());
    for (auto sample = samples.begin(); sample != samples.end();) {
      const std::size_t sweep = sample->sweep;
      const CollectiveJob& job = jobs_[sweep];
      cluster_.devices_per_node = ranks_per_node_[sweep];
      const Fabric fabric(own_.empty() ? cluster_ : own_[sweep], job.ranks);
      for (; sample != samples.end() && sample->sweep == sweep; ++sample) {
        const Alone alone = run_alone(fabric, job.op, job.ranks, sample->bytes, {job.dtype, job.reduction});
        result.push_back(std::log(alone.seconds() / sample->seconds));
      }
    }
    return result;
  }

  void report_changes(std::span<const double> values, Calibration& calibration) const {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Constant& constant = constants_[i];
      if (std::abs(values[i] / constant.unknown.start - 1) < kLeastChange) continue;
      const Value after = describe_constant(constant.unit, values[i]);
      calibration.changes.push_back({constant.key, describe_constant(constant.unit, constant.unknown.start), after});
      Value* at = &calibration.overrides;
      for (const std::string_view part : split(constant.key, '.'))
        at = at->contains(part) ? at->find(part) : &at->set(part, {});
      *at = after;
    }
  }

 private:
  struct Constant {
    std::string key;
    double* value;
    LibraryConstant::Unit unit;
    Unknown unknown;
  };

  void add_cluster(const MeasuredSweep& sweep) {
    Cluster& own = own_.emplace_back(read_job_cluster(Field(sweep.job), "none"));
    own.description = {};
    own.library_costs = costs_;
  }

  void add_sweep(const MeasuredSweep& sweep) {
    for (const char* key : {"op", "ranks", "bytes"}) {
      if (!sweep.job.contains(key))
        throw InputError("{}: the log does not give `{}`; add {}=...", sweep.origin, key, key);
    }
    const Field root(sweep.job);
    const CollectiveJob& job = jobs_.emplace_back(read_collective_job(root));
    ranks_per_node_.push_back(ranks_per_node(root["ranks_per_node"], cluster_));
    for (const CollectiveResult& result : sweep.results) {
      if (result.bytes == 0 || result.time_s <= 0 || job.ranks == 1) continue;
      const std::int64_t bytes = job.whole_size(result.bytes);
      const auto position = std::lower_bound(job.sizes.begin(), job.sizes.end(), bytes) - job.sizes.begin();
      const bool left_out = job.sizes.size() >= kLeaveOutEvery && position % kLeaveOutEvery == 1;
      samples_.push_back({jobs_.size() - 1, bytes, result.time_s, left_out});
    }
  }

  void add(std::string key, double& value, LibraryConstant::Unit unit, double spread) {
    if (value > 0 && spread > 0)
      constants_.push_back({std::move(key), &value, unit, {value, spread, value / 1e3, value * 1e3}});
  }

  // A link's speed is looser than the share of it that a library reaches, so a slower link shows as one.
  void add_constants() {
    for (const LibraryConstant& constant : constants_of(cluster_.library)) {
      const std::string key = fmt::format("{}.{}", name_of(cluster_.library), constant.key);
      add(key, (*costs_).*constant.member, constant.unit, constant.spread);
      if (constants_.empty() || constants_.back().key != key) continue;
      if (constant.unit == kShare) constants_.back().unknown.most = 1;
      if (constant.member == &LibraryCosts::overlap || constant.member == &LibraryCosts::pipelining)
        constants_.back().unknown.least = 1;
      if (constant.unit == kFactor) constants_.back().unknown.most = 100;
    }
    add("nic.bandwidth", cluster_.nic.bandwidth, kBandwidth, 1);
    add("nic.latency", cluster_.nic.latency_s, kSeconds, 2);
    add("nvlink.bandwidth", cluster_.nvlink.bandwidth, kBandwidth, 0.2);
    add("loopback", cluster_.loopback_bandwidth, kBandwidth, 2);
    if (cluster_.shared_cores > 0 || (cluster_.nvlink.bandwidth > 0 && cluster_.nvlink.mesh.empty())) return;
    add("pcie.bandwidth", cluster_.pcie.bandwidth, kBandwidth, 1);
    add("pcie.socket_bandwidth", cluster_.pcie.socket_bandwidth, kBandwidth, 1);
  }

  bool all_cross_the_network() const {
    for (std::size_t sweep = 0; sweep < jobs_.size(); ++sweep) {
      if (jobs_[sweep].ranks <= ranks_per_node_[sweep] * cluster_.nvlink.nodes) return false;
    }
    return true;
  }

  // Times between nodes cannot tell slow NVLink from a slow network, and the network is by far the likelier.
  void trust_nvlink() {
    constexpr double kSpread = 0.01;
    const std::set<const double*> speeds = {
        &cluster_.nvlink.bandwidth, &costs_->efficiency,          &costs_->efficiency_ll,
        &costs_->tree_efficiency,   &costs_->nvls_efficiency,     &costs_->send_efficiency,
        &costs_->copy_bandwidth,    &costs_->send_copy_bandwidth, &costs_->ramp_s};
    for (Constant& constant : constants_) {
      if (speeds.contains(constant.value)) constant.unknown.spread = kSpread;
    }
  }

  void keep_only(const std::vector<std::string>& patterns) {
    std::vector<std::string> keys;
    for (const Constant& constant : constants_) keys.push_back(constant.key);
    for (const std::string& pattern : patterns) {
      if (std::any_of(keys.begin(), keys.end(), [&](const auto& key) { return glob_matches(pattern, key); })) continue;
      throw InputError("--fit: '{}' is no constant of {}; {}", pattern, cluster_.name, suggest(pattern, keys));
    }
    std::erase_if(constants_, [&](const Constant& constant) {
      const auto matches = [&](const std::string& pattern) { return glob_matches(pattern, constant.key); };
      return !patterns.empty() && std::none_of(patterns.begin(), patterns.end(), matches);
    });
  }

  Cluster cluster_;
  std::vector<Cluster> own_;  // of each sweep, or none
  std::shared_ptr<LibraryCosts> costs_;
  std::vector<CollectiveJob> jobs_;
  std::vector<int> ranks_per_node_;
  std::vector<Sample> samples_;
  std::vector<Constant> constants_;
};

void check_on_sizes_left_out(Model& model, Calibration& calibration, CancelToken cancel) {
  std::vector<Sample> kept;
  std::vector<Sample> left_out;
  for (const Sample& sample : model.samples()) (sample.left_out ? left_out : kept).push_back(sample);
  if (left_out.empty()) return;
  const std::vector<double> before = model.errors(left_out, model.starts());
  const std::vector<double> after = model.errors(left_out, model.fit(kept, cancel));
  for (std::size_t i = 0; i < left_out.size(); ++i) {
    const Sample& sample = left_out[i];
    calibration.left_out.push_back({sample.sweep, sample.bytes, sample.seconds, sample.seconds * std::exp(before[i]),
                                    sample.seconds * std::exp(after[i])});
  }
  calibration.left_out_before = summarize_errors(before);
  calibration.left_out_after = summarize_errors(after);
}

}  // namespace

Calibration calibrate_cluster(const Cluster& start, const std::vector<MeasuredSweep>& sweeps,
                              const FitOptions& options) {
  Model model(start, sweeps, options);
  if (model.samples().empty()) throw InputError("there is nothing to fit: no result has bytes and two or more ranks");
  Calibration calibration{.before = summarize_errors(model.errors(model.samples(), model.starts()))};
  check_on_sizes_left_out(model, calibration, options.cancel);
  const std::vector<double> values = model.fit(model.samples(), options.cancel);
  calibration.after = summarize_errors(model.errors(model.samples(), values));
  model.report_changes(values, calibration);
  return calibration;
}

}  // namespace meshwright
