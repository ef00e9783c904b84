#include <algorithm>
#include <set>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/nn/config/family.h"
#include "model/nn/modules/opaque.h"

namespace meshwright::nn {
namespace {

constexpr std::int64_t kMostLayerParameters = 10'000'000'000'000;
constexpr std::int64_t kMostExtent = std::int64_t{1} << 40;
constexpr double kMostLayerSeconds = 3600;
constexpr double kMostLayerFlops = 1e21;

Extent read_extent(const Field& field) {
  const std::string text = lower(trim(field.text()));
  if (text == "micro") return {Extent::Of::kMicro};
  if (text == "seq") return {Extent::Of::kSeq};
  if (!parse_number(text)) field.fail("expected micro, seq or a whole number, found '{}'", text);
  return {.times = field.integer(1, kMostExtent)};
}

double read_seconds(const Field& field, double fallback) {
  if (field && field.seconds() > kMostLayerSeconds)
    field.fail("a layer may take an hour at most; give a unit, as in 2ms");
  return field ? field.seconds() : fallback;
}

/// A repeated layer's bare name stands for its last repeat.
std::int32_t find_read_layer(const Field& field, const std::vector<Layer>& earlier) {
  const std::string name = field.text();
  std::vector<std::string> names;
  for (auto i = static_cast<std::int32_t>(earlier.size()) - 1; i >= 0; --i) {
    const std::string& known = earlier[i].name;
    if (known == name || (known.starts_with(name + ".") && parse_integer(known.substr(name.size() + 1)))) return i;
  }
  for (const Layer& layer : earlier) names.push_back(layer.name);
  field.fail("no earlier layer is named '{}'{}", name, names.empty() ? "" : "; " + suggest(name, names));
}

Opaque::TracedKernel read_kernel(const Field& entry) {
  entry.allow_only({"name", "kind", "shape", "grows", "flops", "bytes", "fixed_bytes"});
  // The prefix keeps the name from those of our own kernels, whose operands are checked.
  Opaque::TracedKernel kernel{.name = "traced " + entry["name"].text()};
  if (entry["kind"]) {
    const auto kind = entry["kind"].choice({"memory", "matmul", "attention", "elementwise"});
    kernel.elementwise = kind == 3;
    if (!kernel.elementwise) kernel.kind = static_cast<Work::Kind>(kind);
  }
  if (entry["grows"])
    kernel.grows = static_cast<Opaque::TracedKernel::Grows>(entry["grows"].choice({"batch", "m", "k", "nothing"}));
  if (const std::vector<Field> sizes = entry["shape"].items(); !sizes.empty()) {
    if (sizes.size() != kernel.shape.size()) entry["shape"].fail("give [batch, m, n, k]");
    for (std::size_t i = 0; i < sizes.size(); ++i) kernel.shape[i] = sizes[i].integer(1, kMostExtent);
  }
  for (const auto& [key, amount] : {std::pair("flops", &kernel.flops), std::pair("bytes", &kernel.bytes),
                                    std::pair("fixed_bytes", &kernel.fixed_bytes)})
    *amount = entry[key] ? entry[key].number(0, kMostLayerFlops) : 0;
  return kernel;
}

void read_kernels(const Field& entry, Opaque::Costs& costs) {
  for (const std::string_view key : {"flops", "forward", "backward", "backward_input", "backward_weight"}) {
    if (entry[key]) entry[key].fail("the layer's kernels take its place");
  }
  const std::vector<std::string> passes = {"forward", "backward_input", "backward_weight"};
  entry["kernels"].allow_only(passes);
  for (std::size_t pass = 0; pass < passes.size(); ++pass) {
    for (const Field& kernel : entry["kernels"][passes[pass]].items())
      costs.flops[pass] += costs.kernels[pass].emplace_back(read_kernel(kernel)).flops;
  }
}

/// `costs` has what the whole model says.
Opaque::Costs read_costs(const Field& entry, const std::vector<Layer>& earlier, Opaque::Costs costs) {
  if (entry["like"]) {
    entry.allow_only({"name", "repeat", "follows", "reads", "aside", "output", "dtype", "like"});
    return earlier[find_read_layer(entry["like"], earlier)].find<Opaque>()->costs;
  }
  costs.parameters = entry["parameters"].integer_or(0, 0, kMostLayerParameters);
  costs.frozen_parameters = entry["frozen"].integer_or(0, 0, kMostLayerParameters);
  if (entry["activations"]) costs.activation_bytes = entry["activations"].bytes();
  if (entry["kernels"]) {
    read_kernels(entry, costs);
    return costs;
  }
  const bool trained = costs.parameters > 0;
  if (entry["flops"]) {
    for (const std::string_view key : {"forward", "backward", "backward_input", "backward_weight"}) {
      if (entry[key]) entry[key].fail("give either times or flops");
    }
    const double flops = entry["flops"].number(0, kMostLayerFlops);
    costs.flops = {flops, flops, trained ? flops : 0};
    return costs;
  }
  if (entry["backward"] && (entry["backward_input"] || entry["backward_weight"])) {
    entry["backward"].fail("give either this, or backward_input and backward_weight");
  }
  const double forward = read_seconds(entry["forward"], 0);
  const double backward = read_seconds(entry["backward"], (trained ? 2 : 1) * forward);
  costs.seconds = {forward, read_seconds(entry["backward_input"], trained ? backward / 2 : backward),
                   read_seconds(entry["backward_weight"], trained ? backward / 2 : 0)};
  return costs;
}

Layer read_layer(const Field& entry, const std::vector<Layer>& earlier, const Opaque::Costs& shared) {
  entry.allow_only({"name", "repeat", "reads", "aside", "parameters", "flops", "forward", "backward", "backward_input",
                    "backward_weight", "activations", "output", "dtype", "follows", "frozen", "kernels", "like"});
  Layer layer{.name = entry["name"].text()};
  if (trim(layer.name).empty()) entry["name"].fail("must not be empty");
  if (const Field source = entry["follows"])
    layer.follows = source.value() == Value(false) ? kNone : find_read_layer(source, earlier);
  for (const Field& read : entry["reads"].items()) {
    const std::int32_t source = find_read_layer(read, earlier);
    if (std::find(layer.reads.begin(), layer.reads.end(), source) == layer.reads.end()) layer.reads.push_back(source);
  }
  for (const Field& extent : entry["output"].items()) layer.output.push_back(read_extent(extent));
  if (std::ssize(layer.output) > limits::kTensorDims) entry["output"].fail("the limit is {} dims", limits::kTensorDims);
  if (!entry["output"]) {
    if (earlier.empty()) entry["output"].fail("missing; give a shape such as [micro, seq, 2048]");
    layer.output = earlier.back().output;
  }
  if (entry["dtype"]) layer.dtype = read_dtype(entry["dtype"]);
  const Opaque::Costs costs = read_costs(entry, earlier, shared);
  const auto alike = std::find_if(earlier.rbegin(), earlier.rend(), [&](const Layer& other) {
    return other.output == layer.output && other.dtype == layer.dtype && other.find<Opaque>()->costs == costs;
  });
  layer.body = alike != earlier.rend() ? alike->body : std::make_shared<const LayerBody>(share(Opaque(costs)));
  return layer;
}

}  // namespace

Network read_opaque_network(const Field& model) {
  const Field list = model["layers"];
  if (!list.value().is_list() || list.value().size() == 0) {
    list.fail("expected a list of layers, each a map with a name; a config's count of layers is num_hidden_layers");
  }
  Opaque::Costs shared{.micro = model["micro"].integer_or(1, 1, kMostTokens)};
  if (model["dtype"]) shared.dtype = read_dtype(model["dtype"]);
  model["seq"].integer_or(1, 1, kMostTokens);  // a job reads it from the config
  Network network{.name = "network", .config = model.value()};
  std::vector<Layer>& layers = network.layers;
  std::vector<std::optional<bool>> stated_aside;
  std::set<std::string> names;
  for (const Field& entry : list.items()) {
    const Layer layer = read_layer(entry, layers, shared);
    const std::int64_t repeats = entry["repeat"].integer_or(1, 1, kMostLayers);
    if (std::ssize(layers) + repeats > kMostLayers) entry.fail("too many layers; the limit is {}", kMostLayers);
    for (std::int64_t i = 0; i < repeats; ++i) {
      network.add(layer);
      if (entry["repeat"]) layers.back().name += "." + std::to_string(i);
      if (!names.insert(layers.back().name).second) entry["name"].fail("two layers are named '{}'", layers.back().name);
      stated_aside.push_back(entry["aside"] ? std::optional(entry["aside"].flag()) : std::nullopt);
    }
  }
  model.allow_only({"name", "layers", "micro", "seq", "dtype"});
  double parameters = 0;
  for (const Layer& layer : layers) {
    parameters += static_cast<double>(layer.parameter_count());
    for (const std::int32_t source : layer.reads) layers[source].aside = layers[source].parameters.empty();
  }
  if (parameters > kMostParameters)
    list.fail("{:.3g} parameters are too many; the limit is {:g}", parameters, kMostParameters);
  for (std::size_t i = 0; i < layers.size(); ++i) layers[i].aside = stated_aside[i].value_or(layers[i].aside);
  if (layers.back().aside) list.fail("the last layer gives the network's result, so it cannot be aside");
  return network;
}

}  // namespace meshwright::nn
