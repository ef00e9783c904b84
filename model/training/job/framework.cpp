#include "model/training/job/framework.h"

#include <algorithm>
#include <filesystem>
#include <variant>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/month.h"
#include "model/base/text.h"
#include "model/training/job/rates.h"

namespace meshwright {
namespace {

constexpr int kMostPresetDepth = 8;
const std::vector<std::string> kAxisNames = {"tp", "cp", "dp", "pp"};

struct Count {
  std::int64_t* to;
  std::int64_t most;
  std::int64_t least = 0;
};
struct Bytes {
  std::int64_t* to;
};
struct Seconds {
  double* to;
};
struct Factor {
  double* to;
  double least;
  double most = 1000;
};
using StepContext = std::pair<std::string, std::variant<bool*, Count, Bytes, Seconds, Factor>>;

std::vector<StepContext> settings_of(Framework& profile) {
  return {{"vocabulary_multiple", Count{&profile.vocabulary_multiple, 1 << 16}},
          {"fp32_gradients", &profile.fp32_gradients},
          {"fused_accumulation", &profile.fused_accumulation},
          {"holds_gradients", &profile.holds_gradients},
          {"gradient_norm", &profile.gradient_norm},
          {"fp8_parameters", &profile.fp8_parameters},
          {"caches_quantized_weights", &profile.caches_quantized_weights},
          {"bucket_bytes", Bytes{&profile.bucket_bytes}},
          {"overlap_reduce", &profile.overlap_reduce},
          {"overlap_gather", &profile.overlap_gather},
          {"zero1_all_reduce", &profile.zero1_all_reduce},
          {"staging_copy", &profile.staging_copy},
          {"prefetch", Count{&profile.prefetch, 64}},
          {"reuse_distance", Count{&profile.reuse_distance, std::int64_t{1} << 50}},
          {"prefetch_parameters", Count{&profile.prefetch_parameters, std::int64_t{1} << 50}},
          {"live_parameters", Count{&profile.live_parameters, std::int64_t{1} << 50}},
          {"persistent_elements", Count{&profile.persistent_elements, std::int64_t{1} << 50}},
          {"overlap_tensor", &profile.overlap_tensor},
          {"async_input_gradient", &profile.async_input_gradient},
          {"tensor_pipelining", Factor{&profile.tensor_pipelining, 0, 0.99}},
          {"regather", &profile.regather},
          {"overlap_pipeline", &profile.overlap_pipeline},
          {"scatter_pipeline", &profile.scatter_pipeline},
          {"dispatch_by_node", &profile.dispatch_by_node},
          {"recompute_whole", &profile.recompute_whole},
          {"selective_activation", &profile.selective_activation},
          {"dropout", &profile.dropout},
          {"fused_activation", &profile.fused_activation},
          {"float32_loss", &profile.float32_loss},
          {"fused_norm", &profile.fused_norm},
          {"keeps_expert_outputs", &profile.keeps_expert_outputs},
          {"loss_chunks", Count{&profile.loss_chunks, 256, 1}},
          {"elementwise_traffic", Factor{&profile.elementwise_traffic, 0}},
          {"score_traffic", Factor{&profile.score_traffic, 0}},
          {"logit_bytes", Factor{&profile.logit_bytes, 0}},
          {"logit_traffic", Factor{&profile.logit_traffic, 0}},
          {"extra_activation_bytes", Factor{&profile.extra_activation_bytes, 0}},
          {"cached_collective_bytes", Factor{&profile.cached_collective_bytes, 0}},
          {"sharding_traffic", Factor{&profile.sharding_traffic, 0}},
          {"optimizer_traffic", Factor{&profile.optimizer_traffic, 0}},
          {"portable_attention_slowdown", Factor{&profile.portable_attention_slowdown, 0.01}},
          {"biased_attention_slowdown", Factor{&profile.biased_attention_slowdown, 0.01}},
          {"fp8_slowdown", Factor{&profile.fp8_slowdown, 0.01}},
          {"straggling", Factor{&profile.straggling, 0, 1}},
          {"block_issue", Seconds{&profile.block_issue_s}},
          {"tensor_issue", Seconds{&profile.tensor_issue_s}},
          {"pipelined_tensor_issue", Seconds{&profile.pipelined_tensor_issue_s}},
          {"layer_overhead", Seconds{&profile.layer_overhead_s}},
          {"microbatch_overhead", Seconds{&profile.microbatch_overhead_s}},
          {"step_overhead", Seconds{&profile.step_overhead_s}},
          {"tensor_network_latency", Seconds{&profile.tensor_network_latency_s}},
          {"tensor_network_delay", Seconds{&profile.tensor_network_delay_s}},
          {"data_network_slowdown", Factor{&profile.data_network_slowdown, 1}},
          {"launch", Seconds{&profile.runtime.launch_s}},
          {"launch_order", &profile.runtime.launch_order},
          {"kernel_slowdown", Factor{&profile.runtime.kernel_slowdown, 0.01}},
          {"fragmentation", Factor{&profile.fragmentation, 0}},
          {"context_bytes", Bytes{&profile.context_bytes}},
          {"communicator_bytes", Bytes{&profile.communicator_bytes}}};
}

struct SettingReader {
  const Field& field;

  void operator()(bool* to) const { *to = field.flag(); }
  void operator()(Count count) const { *count.to = field.integer(count.least, count.most); }
  void operator()(Factor factor) const { *factor.to = field.number(factor.least, factor.most); }
  void operator()(Bytes bytes) const {
    *bytes.to = field.bytes();
    if (*bytes.to > std::int64_t{1} << 44) field.fail("the limit is 16TiB");
  }
  void operator()(Seconds seconds) const {
    *seconds.to = field.seconds();
    if (*seconds.to > 60) field.fail("a minute at most; give a unit, as in 2ms");
  }
};

void read_name(const Field& field, const std::vector<std::string>& names, std::string& name) {
  if (field) name = names[field.choice(names)];
}

void apply_keys(const Field& map, Framework& profile) {
  const std::vector<StepContext> settings = settings_of(profile);
  // `validated` is of older profiles. The ranges of an answer now say how far it was checked.
  std::vector<std::string> keys = {"preset",    "name",      "supports", "order",    "split",
                                   "behaviour", "allocator", "release",  "validated"};
  for (const RateKey& rate : rate_keys()) keys.emplace_back(rate.key);
  for (const StepContext& step_context : settings) keys.push_back(step_context.first);
  map.allow_only(keys);
  for (const auto& [key, target] : settings) {
    if (const Field field = map[key]) std::visit(SettingReader{field}, target);
  }
  profile.name = map["name"].text_or(profile.name);
  if (map["release"]) profile.release = read_month(map["release"]);
  profile.rates = std::make_shared<FrameworkRates>(read_rates(map, profile.rates ? *profile.rates : FrameworkRates{}));
  profile.order = read_axis_order(map["order"], profile.order);
  if (map["supports"]) profile.supports.merge(map["supports"].value());
  read_name(map["split"], {"balanced", "even", "slots", "threshold"}, profile.split);
  read_name(map["behaviour"], behaviour_names(), profile.behaviour);
  read_name(map["allocator"], {"exact", "caching", "expandable"}, profile.allocator);
}

Value load_preset(const Field& name) {
  const std::vector<std::string> names = bundled_names("frameworks");
  for (const std::string& known : names) {
    if (same_name(known, name.text())) return *bundled_document("frameworks", known);
  }
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(name.path(), ignored))
    name.fail("no framework or file is named '{}'; {}", name.text(), suggest(name.text(), names));
  return load_document(name.path());
}

Framework read_profile(const Field& field, const Field& fallback, int depth) {
  if (depth > kMostPresetDepth) field.fail("presets refer to each other in a circle");
  if (!field.value().is_map()) {
    const Value preset = load_preset(field);
    if (!preset.is_map()) field.fail("'{}' does not hold a framework's keys", field.text());
    const Value none;
    return read_profile(Field(preset), Field(none), depth + 1);
  }
  const Field base = field["preset"] ? field["preset"] : fallback;
  Framework profile = base ? read_profile(base, fallback, depth + 1) : Framework{.name = "custom"};
  apply_keys(field, profile);
  return profile;
}

}  // namespace

std::string_view name_of(Axis axis) { return kAxisNames[static_cast<int>(axis)]; }

std::vector<Axis> read_axis_order(const Field& field, const std::vector<Axis>& rest) {
  std::vector<Axis> order;
  const auto has = [&](Axis axis) { return std::find(order.begin(), order.end(), axis) != order.end(); };
  for (const Field& item : field.items()) {
    std::string text = lower(item.text());
    std::replace(text.begin(), text.end(), '-', ',');  // Megatron's spelling: tp-cp-ep-dp-pp
    for (const std::string_view name : split(text, ',')) {
      if (name == "ep") continue;  // experts are always cut over a stage's neighbouring ranks
      const auto known = std::find(kAxisNames.begin(), kAxisNames.end(), name);
      if (known == kAxisNames.end()) item.fail("no axis is named '{}'; {}", name, suggest(name, kAxisNames));
      const auto axis = static_cast<Axis>(known - kAxisNames.begin());
      if (has(axis)) item.fail("{} is named twice", name);
      order.push_back(axis);
    }
  }
  for (const Axis axis : rest) {
    if (!has(axis)) order.push_back(axis);
  }
  return order;
}

Framework read_framework(const Field& field, std::string_view fallback) {
  const Value name(fallback);
  return read_profile(field ? field : Field(name), Field(name), 0);
}

}  // namespace meshwright
