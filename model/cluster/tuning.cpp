#include "model/cluster/tuning.h"

#include <algorithm>
#include <cmath>

#include "model/base/month.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

/// In this many months, libraries close all but 1/e of what they still lose on a new GPU.
constexpr double kMaturingMonths = 9;
constexpr std::string_view kPresetSource = "preset ";
const std::vector<std::string> kGenerations = {"other", "ampere", "ada", "hopper", "blackwell"};

double read_watts(const Field& field) {
  const std::string text = lower(trim(field.text()));
  const std::size_t unit = std::min(text.find_first_of("kw"), text.size());
  const std::string_view suffix = std::string_view(text).substr(unit);
  const double watts =
      parse_number(trim(std::string_view(text).substr(0, unit))).value_or(0) * (suffix == "kw" ? 1e3 : 1);
  const bool known = suffix.empty() || suffix == "w" || suffix == "watts" || suffix == "kw";
  if (!known || !(watts >= 10 && watts <= 1e4))
    field.fail("expected a GPU's power from 10W to 10kW, such as 500W, found '{}'", field.text());
  return watts;
}

double power_slowdown(const Field& device) {
  const double exponent = device["power_exponent"] ? device["power_exponent"].number(0, 1) : 0.5;
  const double rated = device["rated_power"] ? read_watts(device["rated_power"]) : 0;
  if (!device["power"]) return 1;
  const double cap = read_watts(device["power"]);
  if (rated == 0) device["power"].fail("needs rated_power beside it: the limit at which the efficiencies hold");
  if (cap > rated)
    device["power"].fail("{:g}W is above the GPU's rated_power of {:g}W, so it caps nothing", cap, rated);
  return std::pow(rated / cap, exponent);
}

bool from_preset(const Value& value) { return value.source() && value.source()->name.starts_with(kPresetSource); }

}  // namespace

std::string_view name_of(Generation generation) { return kGenerations[static_cast<int>(generation)]; }

double DeviceTuning::slowdown_in(std::int32_t release) const {
  if (introduced == 0) return 1;
  return 1 + early_slowdown * std::exp(-std::max(0, release - introduced) / kMaturingMonths);
}

DeviceTuning read_tuning(const Field& device) {
  const auto relative = [&](std::string_view key) {
    const Field field = device["efficiency"][key];
    if (field && !(field.fraction() >= 0.01 && field.fraction() <= 2)) field.fail("must be from 1% to 200%");
    return field ? field.fraction() : 1;
  };
  return {
      .generation = static_cast<Generation>(device["generation"] ? device["generation"].choice(kGenerations) : 0),
      .fp8 = relative("fp8"),
      .blockwise = relative("blockwise"),
      .mxfp8 = relative("mxfp8"),
      .nvfp4 = relative("nvfp4"),
      .fp8_attention = relative("fp8_attention"),
      .softmax_share = device["softmax_share"] ? device["softmax_share"].number(0, 1) : DeviceTuning().softmax_share,
      .wide_attention = device["efficiency"]["wide_attention"] ? relative("wide_attention") : 0,
      .group_s = device["group"] ? device["group"].seconds() : 0,
      .burst = device["burst"] ? device["burst"].number(0, 0.9) : 0,
      .power_slowdown = power_slowdown(device),
      .introduced = device["introduced"] ? read_month(device["introduced"]) : 0,
      .early_slowdown = device["early_slowdown"] ? device["early_slowdown"].number(0, 10) : 0,
      .host_slowdown = device["host_slowdown"] ? device["host_slowdown"].number(0.01, 100) : 1};
}

Borrowed borrowed_figures(const Value& description) {
  const Value& device = description["device"];
  const bool renamed = device.contains("name") && !from_preset(device["name"]);
  // A topology without NVSwitch is of some other card than the preset's.
  const Value& nvlink = description["nvlink"];
  const bool rewired = nvlink.is_map() ? nvlink["mesh"].size() > 0 : !nvlink.is_null() && !from_preset(nvlink);
  Borrowed borrowed;
  if (description.contains("shared_cores") || !(renamed || rewired || !from_preset(device["tflops"]["bf16"])))
    return borrowed;
  for (const std::string_view key : {"memory", "memory_bandwidth", "tflops.bf16", "tflops.fp8", "multiprocessors",
                                     "efficiency.matmul", "efficiency.attention", "efficiency.memory"}) {
    const Value* value = &device;
    for (const std::string_view part : split(key, '.')) value = &(*value)[part];
    if (!from_preset(*value)) continue;
    if (borrowed.keys.empty()) borrowed.preset = value->source()->name.substr(kPresetSource.size());
    borrowed.keys.emplace_back(key);
  }
  return borrowed;
}

}  // namespace meshwright
